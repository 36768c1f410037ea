#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ingest/job.h"

namespace paceline {

using Keys = std::vector<std::string>;
using Distance = std::pair<int, double>;

// How the parts of one kind are joined. Each function must take time in proportion to the part, never to the job.
struct JoinRule {
  // A part is tried only on jobs whose first part has one of its keys.
  Keys (*keys)(const Job& part) = nullptr;
  bool (*may_join)(const Job& job, const Job& part) = nullptr;
  // Of the jobs that a part may join, the nearest gets it. On a tie, or if this is null, the first does.
  Distance (*distance)(const Job& job, const Job& part) = nullptr;
};

// Merges each part, in order, into a job that the rule allows, or starts a job with it. Takes linear time.
Jobs JoinParts(Jobs parts, const JoinRule& rule);

}  // namespace paceline
