#pragma once

#include <optional>

#include "analysis/run_analysis.h"

namespace paceline {

// Of a mean's logarithm.
struct Noise {
  double variance = 0;
  double degrees = 1;
};

// A run's time for a step, as a multiple of its step time.
struct PaceEstimate {
  double factor = 1;
  std::optional<Noise> noise;
};

// With evaluation, checkpoints, stalls and a long warm-up, where a recording shows them.
struct WholePace {
  double factor = 1;
  PaceEstimate unqueued;  // Without the waits for a CPU.
  PaceEstimate fastest;   // Likewise, and as if every ordinary step were at their fifth percentile.
  double steps = 0;
};

WholePace WholePaceOf(const RunAnalysis& run);

}  // namespace paceline
