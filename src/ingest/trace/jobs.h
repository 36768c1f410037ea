#pragma once

#include <string>
#include <vector>

#include "model/run.h"

namespace paceline {

// Joins the segments of traces, one for each file, into jobs. What it had to tell apart goes into `decisions`.
std::vector<Run> GroupTraces(std::vector<Run> segments, std::vector<std::string>& decisions);

}  // namespace paceline
