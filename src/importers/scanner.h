#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "importers/limits.h"
#include "model/fact.h"

namespace paceline {

struct ScanResult {
  std::vector<std::string> formats;
  std::optional<std::string> damage;  // Why the reading stopped early. The facts before that point were delivered.
  LimitsPassed limits;
  std::optional<double> last_time;  // Of the last timestamp, in seconds since the year began.
  bool gave_up = false;             // Its patience ran out before the text did.
};

// Reads decoded text once and delivers the facts of every format in it. Gives up after `patience_bytes` in which it
// has recognised nothing, so that a data set is not read to its end.
ScanResult ScanText(ByteSource& source, FactSink& sink, size_t patience_bytes);

}  // namespace paceline
