#pragma once

#include <algorithm>

#include "base/text.h"
#include "model/run.h"

namespace paceline {

// False where the run's steps per epoch are only the total of a bar that may span all epochs: it names none, and never
// opens again.
inline bool ShowsEpoch(const Run& run) {
  const RankSteps* bar = run.MainSteps();
  if (bar == nullptr || bar->clock != StepClock::kBar || run.steps_per_epoch != bar->total_steps) return true;
  if (run.facts.Value(Measure::kEpochs) == 1 || run.facts.Value(Measure::kStepsPerEpoch) == bar->total_steps)
    return true;
  return !bar->counts_whole_run && (bar->steps_done > bar->last_step || bar->unit == StepUnit::kMicroBatch ||
                                    Contains(Lower(bar->source.text), "epoch"));
}

// The input gives it, so it was not worked out from the steps.
inline bool HasOwnEpochTime(const Run& run) {
  return run.facts.Value(Measure::kEpochSeconds) > 0 ||
         std::ranges::any_of(run.series, [](const RankSteps& series) { return series.epoch_seconds.has_value(); });
}

}  // namespace paceline
