#pragma once

#include <optional>

#include "analysis/study.h"
#include "simulator/forecast.h"

namespace paceline {

// The latest recording; or else the timed run with the fewest ranks, whose step has the least waiting in it. Null if
// none is timed.
const RunAnalysis* RunToPlanFrom(const Study& study);

// Throws Error if the model's size is not known.
Forecast ForecastFor(const RunAnalysis& run, const Plan& plan);

// For a job that has run on one host only, on all hosts of the probe. Empty if either is lacking.
std::optional<Forecast> ForecastOnProbedHosts(const Study& study, const Probe& probe);

}  // namespace paceline
