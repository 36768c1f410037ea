#pragma once

#include <span>
#include <vector>

#include "base/intervals.h"
#include "ingest/trace/names.h"

namespace paceline {

// The steps after warm-up, as the CPU saw them.
struct StepWindows {
  std::vector<Stretch> windows;
  std::vector<int64_t> numbers;
  const Track* thread = nullptr;  // The one that runs the loop.
  bool are_real = false;          // Else the one window is the whole trace.

  // The index of the window, or -1.
  int IndexAt(int64_t moment) const;
};

// From the profiler's own marks, else from the optimizer's steps, else from the loader's batches. Tracks must be
// sorted.
StepWindows FindSteps(const TraceEvents& events, std::span<const Meaning> meanings);

}  // namespace paceline
