#pragma once

#include "analysis/study.h"
#include "model/report.h"

namespace paceline {

// Brings a report whose verdict is set into line with how its runs ended. A job that ended early is never healthy, and
// one that failed is not told to time more steps.
void TellEnding(const Study& study, Report& report);

}  // namespace paceline
