#pragma once

#include <vector>

#include "analysis/run_analysis.h"

namespace paceline {

// The ranks that never gave their group its ncclUniqueId.
struct MissingRoots {
  std::vector<int> ranks;  // Empty where the reports do not tell.
  bool is_certain = false;
};

// torch's message always says "from [0]", and means the group's first member, or the lower end of a send. The
// reporter's own number counts within the group too, and only the launcher's label gives its rank in the job.
MissingRoots FindMissingRoots(const RunAnalysis& run);

}  // namespace paceline
