#include "importers/job/recorded_steps.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/statistics.h"
#include "model/steps.h"
#include "recording/format.h"

namespace paceline {
namespace {

constexpr double kFewestSteps = 3;
constexpr size_t kMostSingleSteps = 512;

std::optional<double> MedianSeconds(std::span<const StepRecord> steps) {
  std::vector<double> seconds(steps.size());
  std::ranges::transform(steps, seconds.begin(), &StepRecord::wall);
  return steps.empty() ? std::nullopt : std::optional(Median(seconds));
}

}  // namespace

void RecordedSteps::Add(const StepRecord& step) {
  next_index_ = step.index + 1;
  const bool is_typical = !trial_ && step.index >= std::max(kWarmUpSteps, current_.first_index);
  tally_.Add(step, trial_.value_or(current_.method), current_.method, is_typical);
  if (!is_typical) return;
  Accumulate(step, current_.total);
  if (step.count > 1) return;
  std::vector<StepRecord>& steps = current_.steps;
  if (steps.size() == 2 * kMostSingleSteps) steps.erase(steps.begin(), steps.begin() + kMostSingleSteps);
  steps.push_back(step);
}

void RecordedSteps::SetTrial(std::optional<Method> method) {
  if (!std::exchange(trial_, method)) TimeStock();
}

void RecordedSteps::TimeStock() {
  constexpr size_t kLatestSteps = 9;
  const std::vector<StepRecord>& steps = current_.steps;
  if (current_.method == Method::kStock && !steps.empty())
    tally_.set_stock_seconds(*MedianSeconds(std::span(steps).last(std::min(kLatestSteps, steps.size()))));
}

void RecordedSteps::SetMethod(Method method) {
  if (method == current_.method) return;
  TimeStock();
  if (!first_seconds_ && current_.first_index == 0) first_seconds_ = MedianSeconds(current_.steps);
  if (current_.total.count > 0 && IsCurrentSettled()) earlier_ = std::move(current_);
  // The step under way allocates the method's memory and measures its error.
  current_ = {.method = method, .first_index = next_index_ == 0 ? 0 : next_index_ + 1};
}

bool RecordedSteps::IsCurrentSettled() const { return !earlier_ || current_.total.count >= kFewestSteps; }

void RecordedSteps::MoveInto(Recording& recording) {
  if (recording.fix) {
    recording.fix->method = current_.method;
    recording.fix->before_seconds = first_seconds_;
    recording.fix->after_seconds = MedianSeconds(current_.steps);
    if (current_.first_index > 0) recording.fix->since_step = current_.first_index;
    if (!recording.fix->reason.empty()) tally_.Fill(*recording.fix);
  }
  Stretch& settled = IsCurrentSettled() ? current_ : *earlier_;
  recording.method = settled.method;
  recording.total = settled.total;
  recording.steps = std::move(settled.steps);
}

}  // namespace paceline
