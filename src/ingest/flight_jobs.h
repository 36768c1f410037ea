#pragma once

#include <string>
#include <vector>

#include "model/run.h"

namespace paceline {

// The segment of one dump. Only its file's name gives its rank: throws Error if that has none.
Run SegmentOfDump(FlightRecord record, const std::string& file);

// Dumps are of one job if they are named alike but for the rank, until a rank comes twice.
std::vector<Run> GroupDumps(std::vector<Run> segments, std::vector<std::string>& decisions);

}  // namespace paceline
