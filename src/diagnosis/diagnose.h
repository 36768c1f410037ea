#pragma once

#include "analysis/study.h"
#include "model/report.h"

namespace paceline {

// Runs every check, ranks the findings and gives the verdict.
Report Diagnose(const Study& study);

RunSummary Summarize(const RunAnalysis& run);

}  // namespace paceline
