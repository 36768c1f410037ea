#pragma once

#include <vector>

#include "model/run.h"

namespace paceline {

// Joins segments that each hold one process's recording into their jobs. Of several copies, the longest is kept.
std::vector<Run> GroupRecordings(const std::vector<Run>& segments);

}  // namespace paceline
