#pragma once

#include <span>

#include "model/progress.h"
#include "model/trace.h"

namespace paceline {

StepTimes<double> MeanStep(std::span<const Trace* const> traces);

PhaseSeconds PhasesOf(const StepTimes<double>& step);

// What differs between the mean steps of two sets of ranks, neither of them empty.
TraceChanges CompareTraces(std::span<const Trace* const> baseline, std::span<const Trace* const> other);

}  // namespace paceline
