#pragma once

#include <string>

#include "model/run.h"

namespace paceline {

// The segment of one dump. Only its file's name gives its rank: throws Error if that has none.
Run SegmentOfDump(FlightRecord record, const std::string& file);

}  // namespace paceline
