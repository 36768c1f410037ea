#pragma once

#include <optional>
#include <vector>

#include "model/source.h"

namespace paceline {

// What measured a step.
enum class Gauge {
  kPrinted,     // The loop's own figure.
  kTimers,      // The sum of a framework's timers, which leave out the rest of the loop.
  kTimestamps,  // Timestamps or an elapsed time, over the steps between them.
  kBarClock,    // A bar's elapsed time over its count.
  kBarRate,
  kEta,      // The time left over the steps left.
  kSummary,  // A closing line, which includes warm-up, evaluation and checkpoints.
  kStated,   // Typed, in a table or a flag.
  kProfile,
  kDerived,  // From an epoch's time or a throughput.
};

// One source's figure for the step time.
struct Reading {
  Gauge gauge = Gauge::kPrinted;
  double seconds = 0;
  double rounding_seconds = 0;  // How far the digits that were printed may move it.
  double steps = 0;             // That it covers; 0 if unknown.
  Source source;
};

// A step time, with all that the other sources say of it.
struct Estimate {
  Reading taken;
  std::vector<Reading> others;
  std::optional<Reading> disputed_by;  // One of the others. A disputed figure supports no cause.
};

}  // namespace paceline
