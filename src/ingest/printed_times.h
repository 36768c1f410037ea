#pragma once

#include "ingest/step_intervals.h"

namespace paceline {

// A loop's `time` may be a step's, that of all steps since its last line, a running mean or a clock, in seconds or
// milliseconds. These are told apart by how the figures agree with each other and with the counter.
class PrintedTimes {
 public:
  // `pace` is the step time by another gauge on the same lines; 0 if there is none.
  PrintedTimes(const Series& series, double pace);

  // The seconds that each step spends in the phase.
  StepIntervals Of(Phase phase) const;
  bool is_clock() const { return is_clock_; }
  // Of the step's time.
  double rounding_seconds() const { return is_clock_ ? 0 : samples_.back().figures.rounding_seconds / unit_ / steps_; }

 private:
  StepIntervals AsPrinted(Phase phase) const;

  const Samples& samples_;
  bool is_running_mean_;
  bool is_clock_ = false;
  bool step_is_running_mean_ = false;
  std::optional<double> spike_weight_;  // In steps, where a line times only its own.
  bool is_unknown_ = false;             // It may be of one step or of many.
  double unit_ = 1;                     // What a second is printed as.
  double steps_ = 1;                    // That a figure covers.
  double step_seconds_ = 0;
};

// Whether what a loop calls elapsed rises and falls, and so is no clock.
bool ClockFallsBack(const Samples& samples);

// Those that lines print at each epoch's end, where `time` may be a clock too.
StepIntervals EpochIntervals(const Samples& samples);

}  // namespace paceline
