#pragma once

#include <vector>

#include "ingest/series.h"
#include "model/facts.h"

namespace paceline {

// Whether the steps above `line` bear out a hint that the script is done. A log that was cut in its last epoch, or
// that hangs after its last step, has no such line.
bool StepsBearOut(const Event& hint, int64_t line, const std::vector<Series>& series, const Facts& facts);

}  // namespace paceline
