#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "model/report.h"
#include "model/run.h"

namespace paceline {

struct TraceResult {
  InputSummary input;
  std::optional<Run> segment;  // Empty if the input says why it was skipped.
};

// For a stream that cannot be opened again.
TraceResult ReadTraceNow(ByteSource& source, const std::string& name);

// Reads the files side by side, with progress on a terminal. The results are in their order.
std::vector<TraceResult> ReadTraceFiles(const std::vector<std::string>& paths);

}  // namespace paceline
