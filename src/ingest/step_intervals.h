#pragma once

#include <span>
#include <vector>

#include "ingest/series.h"

namespace paceline {

// A stretch of steps with a mean time. Each way of printing time is turned into these.
struct StepInterval {
  size_t last_sample;
  double seconds;  // Of one step.
  double steps;
};
using StepIntervals = std::vector<StepInterval>;
using IntervalSpan = std::span<const StepInterval>;
using Samples = std::vector<Sample>;

double StepsIn(IntervalSpan intervals);
double MeanOf(IntervalSpan intervals);
double MedianOf(IntervalSpan intervals);
IntervalSpan AfterWarmUp(IntervalSpan intervals);

// From a figure that is of one step, or of those since the last line.
StepIntervals RecentIntervals(const Samples& samples, Phase phase);
// From a figure that is the mean since the counter began.
StepIntervals RunningMeanIntervals(const Samples& samples, Phase phase);

struct ClockedSteps {
  StepIntervals intervals;
  double skipped_to = 0;  // Where the counter leapt to, over steps that did not run; 0 if it did not.
  bool by_rate = false;   // A bar's clock was too short, and its rate was used.
};

// From counts and clocks, without pauses, evaluations, leaps and a slow last step.
ClockedSteps ClockIntervals(const Samples& samples, bool is_bar, bool keeps_evaluations = false);

}  // namespace paceline
