#pragma once

#include <vector>

#include "checks/check.h"
#include "model/report.h"

namespace paceline {

struct Candidate {
  Finding finding;
  const Check* check;  // All point into one list, whose order ranks the findings that nothing else does.
  bool is_probed = false;
};

// Drops repeats and the findings that another explains, and ranks the rest.
std::vector<Finding> Resolve(const std::vector<Candidate>& candidates);

}  // namespace paceline
