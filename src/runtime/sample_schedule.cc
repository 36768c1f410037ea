#include "runtime/sample_schedule.h"

#include <algorithm>
#include <span>

#include "base/statistics.h"

namespace paceline {
namespace {

constexpr int64_t kFewestSteps = 3;
constexpr double kLateSeconds = 0.2;
constexpr double kRestShare = 0.15;
constexpr double kShortestRestSeconds = 0.005;
// These keep a long recording small.
constexpr int64_t kMostQuickLateSamples = 2000;
constexpr int64_t kMostQuickLoopSamples = 400;
constexpr double kGapAfterManySeconds = 10;
constexpr double kLongestGapSeconds = 30;

double MedianOf(std::span<const double> ring, int64_t count) {
  return Median({ring.begin(), ring.begin() + std::min<int64_t>(count, std::ssize(ring))});
}

}  // namespace

void SampleSchedule::AddStep(const StepRecord& step, double now) {
  walls_[steps_ % kRecentSteps] = step.wall;
  rests_[steps_ % kRecentSteps] = step.Rest() - step.save;
  ++steps_;
  step_began_ = now;
  late_age_ = 0;
}

bool SampleSchedule::IsLate(double now) const {
  return steps_ >= kFewestSteps && now - step_began_ > 2 * MedianOf(walls_, steps_) + kLateSeconds;
}

bool SampleSchedule::TakeIfDue(double now) {
  if (steps_ < kFewestSteps) return false;
  const double age = now - step_began_;
  const double gap = now - last_sample_;
  if (IsLate(now)) {
    if (age < std::min(2 * late_age_, late_age_ + kLongestGapSeconds)) return false;
    if (late_samples_ >= kMostQuickLateSamples && gap < kGapAfterManySeconds) return false;
    ++late_samples_;
    late_age_ = age;
  } else {
    if (MedianOf(rests_, steps_) < std::max(kShortestRestSeconds, kRestShare * MedianOf(walls_, steps_))) return false;
    if (loop_samples_ >= kMostQuickLoopSamples && gap < kLongestGapSeconds) return false;
    ++loop_samples_;
  }
  last_sample_ = now;
  return true;
}

}  // namespace paceline
