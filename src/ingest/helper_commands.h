#pragma once

#include <vector>

#include "model/run.h"

namespace paceline {

// Under `set -x` each command begins a segment. A tool that fails before or after the command that trains is no run,
// so its errors go to that command's segment, as they would without the trace. One file's segments begin at `first`.
void FoldHelperCommands(std::vector<Run>& segments, size_t first);

}  // namespace paceline
