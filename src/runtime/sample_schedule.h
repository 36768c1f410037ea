#pragma once

#include <array>
#include <cstdint>

#include "model/step_record.h"

namespace paceline {

// Says when a stack sample is worth its cost: in a step that runs late, and in a loop that spends much of its time
// outside all phases. A sound job is never sampled. Times are seconds on any one clock.
class SampleSchedule {
 public:
  void AddStep(const StepRecord& step, double now);
  // Counts the sample as taken.
  bool TakeIfDue(double now);
  bool IsLate(double now) const;

 private:
  static constexpr size_t kRecentSteps = 9;

  std::array<double, kRecentSteps> walls_{};
  std::array<double, kRecentSteps> rests_{};
  int64_t steps_ = 0;
  double step_began_ = 0;
  double late_age_ = 0;  // That of this step at its latest sample.
  double last_sample_ = 0;
  int64_t late_samples_ = 0;
  int64_t loop_samples_ = 0;
};

}  // namespace paceline
