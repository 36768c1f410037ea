#pragma once

#include <vector>

#include "analysis/study.h"
#include "model/report.h"

namespace paceline {

// By run: whether it ended early, and a later job in the same log did too, for a reason of its own. The report then
// tells that one's ending.
std::vector<bool> FindSupersededRuns(const Study& study);

// Says so where a log holds other jobs than the one whose ending the report tells.
void NoteLaterJobs(const Study& study, Report& report);

}  // namespace paceline
