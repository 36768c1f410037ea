#include "recording/step_sampler.h"

#include <algorithm>
#include <bit>

#include "recording/format.h"

namespace paceline {

bool StepSampler::TakeUnusual(const StepRecord& step) {
  constexpr double kShortestSeconds = 0.25;
  constexpr double kSecondsForEach = 10;
  constexpr double kSmoothing = 0.1;
  const double seconds = step.wall + step.pause;
  const bool is_unusual =
      seconds >= kShortestSeconds && (step.saves > 0 || step.pause > 0 || seconds > 2 * usual_seconds_);
  usual_seconds_ += kSmoothing * (std::min(step.wall, 2 * usual_seconds_ + kShortestSeconds) - usual_seconds_);
  allowance_ = std::min(kMostUnusualSteps, allowance_ + seconds / kSecondsForEach);
  if (!is_unusual || allowance_ < 1) return false;
  --allowance_;
  return true;
}

void StepSampler::Add(const StepRecord& step, std::string& out) {
  constexpr uint64_t kStepsPerDoubling = 512;
  const auto index = static_cast<uint64_t>(step.index);
  const bool is_due = index % std::max<uint64_t>(1, std::bit_floor(index) / kStepsPerDoubling) == 0;
  if (!TakeUnusual(step) && !is_due) return Accumulate(step, sum_);
  Flush(out);
  StepRecord single = step;
  if (!is_due) single.ready.clear();  // Which keeps it out of the replay's fair sample.
  out += FormatRecord(ToRecord(single));
}

void StepSampler::Flush(std::string& out) {
  if (sum_.count > 0) out += FormatRecord(ToRecord(sum_));
  sum_ = {.count = 0};
}

}  // namespace paceline
