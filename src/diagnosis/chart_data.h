#pragma once

#include "analysis/study.h"
#include "model/chart_data.h"

namespace paceline {

// Those that the evidence allows, of the run that the report is mainly about.
ChartData MakeChartData(const Study& study, const Report& report);

}  // namespace paceline
