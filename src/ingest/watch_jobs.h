#pragma once

#include <vector>

#include "model/run.h"

namespace paceline {

// Joins the watchdogs' snapshots into jobs, and adds each to its recorded run. Returns the jobs that have none.
std::vector<Run> AddWatches(std::vector<Run> segments, std::vector<Run>& recorded);

}  // namespace paceline
