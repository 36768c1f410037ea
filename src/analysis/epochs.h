#pragma once

#include <algorithm>

#include "base/statistics.h"
#include "base/text.h"
#include "model/run.h"

namespace paceline {

// The input gives it, so it was not worked out from the steps.
inline bool HasOwnEpochTime(const Run& run) {
  return run.facts.Value(Measure::kEpochSeconds) > 0 ||
         std::ranges::any_of(run.series, [](const RankSteps& series) { return series.epoch_seconds.has_value(); });
}

// False where the run's steps per epoch are only the total of a bar that may span all epochs: it names none, and never
// opens again.
inline bool ShowsEpoch(const Run& run) {
  const RankSteps* bar = run.MainSteps();
  if (bar == nullptr || bar->clock != StepClock::kBar || run.steps_per_epoch != bar->total_steps) return true;
  if (run.facts.Value(Measure::kEpochs) == 1 || run.facts.Value(Measure::kStepsPerEpoch) == bar->total_steps)
    return true;
  if (HasOwnEpochTime(run) && bar->total_steps &&
      Near(run.epoch_seconds.value_or(0), *bar->total_steps * bar->seconds[Phase::kStep].value_or(0), 0.25))
    return true;
  return !bar->counts_whole_run && (bar->steps_done > bar->total_steps || bar->unit == StepUnit::kMicroBatch ||
                                    Contains(Lower(bar->source.text), "epoch"));
}

}  // namespace paceline
