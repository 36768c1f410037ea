#pragma once

#include "model/report.h"
#include "report/page.h"

namespace paceline {

// Where the wall clock went, the peak memory and the rate of tokens. Nothing for a run with no recording.
void WriteWholeRun(const RunSummary& run, Page& page);
void WriteGate(const Gate& gate, Page& page);

}  // namespace paceline
