#pragma once

#include <optional>

#include "model/run.h"

namespace paceline {

// Sets `is_other_work` on the series that the rest of the run's input shows not to count training steps.
void MarkOtherWork(Run& run);

// From its series, closing lines and stated figures. Empty if none times a step.
std::optional<Estimate> EstimateStep(const Run& run);

// Whether its closing rates count the steps that it skipped on resuming.
bool SummaryCountsSkippedSteps(const Run& run);

// What the steps of its main series are.
StepUnit UnitOfStep(const Run& run);

}  // namespace paceline
