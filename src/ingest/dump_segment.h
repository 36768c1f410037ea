#pragma once

#include <string>

#include "base/byte_source.h"
#include "importers/limits.h"
#include "model/run.h"

namespace paceline {

// The segment of one dump. Only its file's name gives its rank: throws Error if that has none.
Run ReadDumpSegment(ByteSource& source, const std::string& file, LimitsPassed& limits);

}  // namespace paceline
