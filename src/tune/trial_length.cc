#include "tune/trial_length.h"

#include <algorithm>
#include <cmath>

#include "base/units.h"

namespace paceline {
namespace {

constexpr double kUsualSteps = 30;
constexpr double kUsualSeconds = 3;
constexpr double kStepsForWorker = 4;  // Workers deliver in waves, and the first is part of the warm-up.
constexpr double kShareOfBudget = 1.0 / 40;
constexpr double kLongestFirstWaitSeconds = 600;

}  // namespace

TrialLength::TrialLength(const TrialOrder& order, double budget_seconds, const TrialLength* baseline)
    : wanted_steps_(kUsualSteps),
      wanted_seconds_(order.length * kUsualSeconds),
      longest_seconds_(order.length * std::max(2 * kUsualSeconds, kShareOfBudget * budget_seconds)),
      longest_start_(kLongestFirstWaitSeconds),
      longest_pause_(kLongestFirstWaitSeconds),
      is_baseline_(baseline == nullptr) {
  if (const auto workers = order.settings.find(tunable::kWorkers.name); workers != order.settings.end())
    wanted_steps_ = std::max(wanted_steps_, kStepsForWorker * ParseNumber(workers->second).value_or(0));
  wanted_steps_ *= order.length;
  if (baseline == nullptr) return;
  longest_start_ = 2 * baseline->first_step_ + 20;
  longest_pause_ = 5 * baseline->longest_step_ + 10;
  if (baseline->IsPaused()) last_step_before_pause_ = baseline->steps_;
}

void TrialLength::Update(double steps, double seconds, bool is_fetching) {
  is_fetching_ = is_fetching;
  now_ = seconds;
  if (steps <= steps_) return;
  if (steps_ == 0) first_step_ = last_step_ = seconds;
  longest_step_ = std::max(longest_step_, seconds - last_step_);
  last_step_ = seconds;
  steps_ = steps;
}

bool TrialLength::IsPaused() const {
  return steps_ >= kFewestTrialSteps &&
         (is_baseline_ ? idle_seconds() > 5 * longest_step_ + 10 : is_fetching_ && idle_seconds() > longest_pause_);
}

bool TrialLength::IsEnough() const {
  if (IsPaused() || steps_ >= last_step_before_pause_.value_or(HUGE_VAL)) return true;
  return (steps_ >= wanted_steps_ && SteppingSeconds() >= wanted_seconds_) ||
         (steps_ >= wanted_steps_ / 2 && SteppingSeconds() >= 2 * wanted_seconds_) ||
         (steps_ >= kFewestTrialSteps && SteppingSeconds() >= longest_seconds_);
}

bool TrialLength::HasHung() const {
  return !IsEnough() && idle_seconds() > (steps_ == 0 ? longest_start_ : longest_pause_);
}

}  // namespace paceline
