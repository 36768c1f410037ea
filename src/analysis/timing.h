#pragma once

#include <optional>

#include "analysis/series.h"
#include "model/fact.h"
#include "model/pictures.h"

namespace paceline {

// How a step time was obtained, in rising order of trust.
enum class TimingMethod { kNone, kTimestamps, kBar, kTimers, kPrinted };

// What a series says once its warm-up, the leading steps that are clearly slower than the rest, is left out.
struct Timing {
  Scope scope;
  Source source;
  TimingMethod method = TimingMethod::kNone;
  PhaseSeconds seconds;          // Means.
  PhaseSeconds typical_seconds;  // Medians, which rare stalls do not move.
  std::optional<double> samples_per_second;
  std::optional<double> epoch_seconds;
  std::optional<double> total_steps;  // Of an epoch, unless the series counts the whole run.
  bool counts_whole_run = false;
  bool trains = false;  // At least one step was done.
  double covered_seconds = 0;
  int64_t lines = 0;
  std::optional<double> drift;  // The step time of the last third over that of the first.

  std::vector<Point> history;  // Step time by step, in a few hundred points at most.

  std::optional<CollectiveTally> collectives_per_step;
  // Where micro-batches are logged: the bytes reduced in those that end in no optimizer step.
  std::optional<double> bytes_reduced_between_updates;
  std::optional<double> micro_batches_per_update;
};

Timing Summarize(const Series& series);

}  // namespace paceline
