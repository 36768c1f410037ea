#include "importers/job/recorded_course.h"

#include <algorithm>
#include <utility>

namespace paceline {
namespace {

constexpr double kMostStepsBehind = 2;  // On a GPU, a step is written only once the device has passed it.
constexpr size_t kMostStatuses = 256;
constexpr size_t kLatestStatuses = 8;
constexpr size_t kMostLoopLines = 256;

}  // namespace

void RecordedCourse::AddStep(const StepRecord& step, std::optional<Source> source) {
  idle_seconds_ = 0;
  if (!late_samples_.empty()) waiting_samples_ = std::exchange(late_samples_, {});
  if (step.index == 0) return;  // It began at no particular moment.
  if (!waiting_samples_.empty() && step.index > waiting_samples_.back().step + kMostStepsBehind)
    waiting_samples_.clear();
  history_.Add(step, std::move(source), step.count == 1 ? waiting_samples_ : std::vector<StackSample>());
}

void RecordedCourse::AddStatus(const ProcessStatus& status) {
  idle_seconds_ = status.idle_seconds;
  if (latest_statuses_.size() < kLatestStatuses) return latest_statuses_.push_back(status);
  const ProcessStatus older = latest_statuses_[0];
  latest_statuses_.erase(latest_statuses_.begin());
  latest_statuses_.push_back(status);
  if (!statuses_.empty() && older.seconds < statuses_.back().seconds + status_period_) return;
  if (statuses_.size() == kMostStatuses) {
    for (size_t i = 0; i < kMostStatuses / 2; ++i) statuses_[i] = statuses_[2 * i];
    statuses_.resize(kMostStatuses / 2);
    status_period_ = 2 * (older.seconds - statuses_[0].seconds) / kMostStatuses;
  }
  statuses_.push_back(older);
}

void RecordedCourse::AddSample(StackSample sample, bool is_late) {
  if (is_late) {
    if (late_samples_.size() == 2) late_samples_.erase(late_samples_.begin());
    return late_samples_.push_back(std::move(sample));
  }
  loop_samples_ += sample.phase == "rest" || sample.phase == "wait";
  const std::string place = sample.at.empty() ? sample.inside : sample.at;
  if (sample.phase != "rest" || (loop_lines_.size() == kMostLoopLines && !loop_lines_.contains(place))) return;
  LoopLine& line = loop_lines_[place];
  line = {line.samples + 1, std::move(sample)};
}

void RecordedCourse::MoveInto(Recording& recording) {
  recording.history = std::move(history_).Finish();
  recording.statuses = std::move(statuses_);
  recording.statuses.insert(recording.statuses.end(), latest_statuses_.begin(), latest_statuses_.end());
  recording.idle_seconds = idle_seconds_;
  recording.late_samples = std::move(late_samples_);
  for (auto& [place, line] : loop_lines_) recording.loop_lines.push_back(std::move(line));
  recording.loop_samples = loop_samples_;
}

}  // namespace paceline
