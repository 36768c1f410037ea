#pragma once

#include "analysis/study.h"
#include "model/report.h"

namespace paceline {

// Takes back a healthy verdict where the run as a whole does not bear it out, and names the fastest of several runs.
void TellOfWholeRuns(const Study& study, Report& report);

}  // namespace paceline
