#include "importers/job/method_tally.h"

#include <algorithm>

#include "model/steps.h"

namespace paceline {

void MethodTally::Add(const StepRecord& step, Method method, Method chosen, bool is_typical) {
  constexpr double kStallFactor = 3;
  constexpr double kFastestRise = 1.5;
  const double seconds = step.wall - step.save;
  Sums& sums = sums_[RowOf(method)];
  sums.steps += step.count;
  if (method != chosen) trial_steps_ += step.count;
  const bool is_stall = seconds > kStallFactor * sums.pace * step.count;
  sums.pace = std::min(seconds / step.count, kFastestRise * sums.pace);
  if (is_stall || step.index < kWarmUpSteps) return;
  if (is_typical) {
    sums.typical_steps += step.count;
    sums.typical_seconds += seconds;
  }
  const bool is_stock = method == Method::kStock && is_typical;
  if (!is_stock && !stock_seconds_) return;
  seconds_ += seconds;
  seconds_if_stock_ += is_stock ? seconds : step.count * *stock_seconds_;
  has_other_steps_ |= chosen != Method::kStock;
}

void MethodTally::Fill(AppliedFix& fix) const {
  constexpr double kSmallestLossShare = 5e-4;  // The benchmark resolves no less.
  double steps = 0;
  double loss_steps = 0;
  for (const MethodSpec& spec : kMethods) {
    const Sums& sums = sums_[RowOf(spec.id)];
    if (sums.steps == 0) continue;
    MethodUse& use = fix.uses.emplace_back(MethodUse{spec.id, sums.steps});
    if (sums.typical_steps > 0) use.step_seconds = sums.typical_seconds / sums.typical_steps;
    steps += sums.steps;
    loss_steps += sums.steps * spec.loss_share.value_or(0);
  }
  fix.trial_steps = trial_steps_;
  if (has_other_steps_ && seconds_ > 0) fix.speedup = seconds_if_stock_ / seconds_;
  if (loss_steps > kSmallestLossShare * steps) fix.expected_loss_share = loss_steps / steps;
}

}  // namespace paceline
