#pragma once

#include "model/report.h"
#include "report/page.h"

namespace paceline {

// Where each traced rank's step goes, and one step's timeline.
void WriteTracedRanks(const RunSummary& run, Page& page);

// The parts of a step, and then the names, that differ between two traced runs.
void WriteChanges(const TraceChanges& changes, Page& page);

}  // namespace paceline
