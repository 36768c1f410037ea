#pragma once

#include <vector>

#include "model/run.h"

namespace paceline {

// Decides which segments are one run, from their content first and their files' names second. The runs keep the
// order of their inputs.
std::vector<Run> GroupIntoRuns(std::vector<Run> segments, std::vector<std::string>& decisions);

}  // namespace paceline
