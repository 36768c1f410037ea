#pragma once

#include "ingest/series.h"
#include "model/steps.h"

namespace paceline {

// What a series says once its warm-up is left out.
RankSteps Summarize(const Series& series);

}  // namespace paceline
