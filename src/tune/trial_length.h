#pragma once

#include <optional>

#include "tune/options.h"

namespace paceline {

constexpr double kFewestTrialSteps = 8;  // Three warm up, and the gate needs four to know the noise.

// Follows a trial's steps, and says when it has run for long enough, or hangs. Times are seconds since its start.
class TrialLength {
 public:
  // `baseline` is null for the baseline itself.
  TrialLength(const TrialOrder& order, double budget_seconds, const TrialLength* baseline);

  void Update(double steps, double seconds, bool is_fetching);
  bool IsEnough() const;
  bool HasHung() const;

  double steps() const { return steps_; }
  double idle_seconds() const { return now_ - last_step_; }

 private:
  // It has enough steps to be timed, and then a long evaluation or the like.
  bool IsPaused() const;
  double SteppingSeconds() const { return last_step_ - first_step_; }

  double wanted_steps_;
  double wanted_seconds_;
  double longest_seconds_;  // Of stepping, for a job whose steps are slow.
  double longest_start_;
  double longest_pause_;
  bool is_baseline_;
  bool is_fetching_ = false;
  std::optional<double> last_step_before_pause_;  // Of the baseline.

  double steps_ = 0;
  double now_ = 0;
  double first_step_ = 0;
  double last_step_ = 0;
  double longest_step_ = 0;
};

}  // namespace paceline
