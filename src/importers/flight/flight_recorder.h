#pragma once

#include <string_view>

#include "base/byte_source.h"
#include "importers/limits.h"
#include "model/flight_record.h"

namespace paceline {

bool LooksLikeFlightRecord(std::string_view head);

// Reads a dump of torch's Flight Recorder, as a pickle or as JSON. Throws Error.
FlightRecord ReadFlightRecord(ByteSource& source, LimitsPassed& limits);

}  // namespace paceline
