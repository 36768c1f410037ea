#include "ingest/ending_tracker.h"

#include <algorithm>
#include <utility>

#include "base/units.h"
#include "importers/text/timestamp.h"
#include "ingest/last_words.h"
#include "model/ending_hints.h"

namespace paceline {
namespace {

using enum EventKind;

constexpr size_t kKeptStretches = 8;
constexpr size_t kMostAgents = 4096;

bool IsAtTotal(const Series& series) {
  const ProgressFigures& last = series.samples().back().figures;
  return last.step && last.total > 0 && last.step >= last.total;
}

// A bar may count anything, and a counter that begins again counts one epoch.
bool EndsTraining(const Series& series) {
  const Sample& last = series.samples().back();
  return IsAtTotal(series) && series.counts_whole_run() && series.statistic() != Statistic::kBarRate &&
         last.pass == 0 && !last.figures.epoch;
}

}  // namespace

bool EndingTracker::Advances(const Series& series, const Progress& progress) {
  const std::optional<double> step = progress.figures.step;
  return !step || (step > 0 && (series.samples().empty() || step != series.samples().back().figures.step));
}

// The other ranks may still end the step in which one has failed, so it takes two lines to show that training goes on.
void EndingTracker::NoteProgress(size_t index, const Series& series, const Progress& progress, int64_t line) {
  if (index >= advances_.size()) advances_.resize(index + 1);
  if (!Advances(series, progress)) return;
  advances_[index] = {line, advances_[index].last_line};
  steps_go_on_line_ = std::max(steps_go_on_line_, advances_[index].previous_line);
}

size_t EndingTracker::NoteEvent(const Event& event, const Origin& origin, Facts& facts) {
  if (event.kind == kRankExited && event.subject == "torchrun") {
    if (!event.detail.empty() && agents_.contains(event.detail) && !gave_up_) {
      ++attempt_;
      agents_.clear();
    }
    if (agents_.size() < kMostAgents) agents_.insert(event.detail);
  }
  if (event.kind == kRestarted || (event.kind == kRankExited && event.subject == "torchrun"))
    failed_scope_ = origin.scope;
  gave_up_ |= event.kind == kLauncherGaveUp;
  has_ended_ |= gave_up_ || event.kind == kExitedWell || (event.kind >= kSignalled && event.kind != kStepCancelled);

  std::vector<Fact<Event>>& events = facts.Of<Event>();
  // The next job may end as the last one did.
  if (MayBeginJob(event)) {
    ++stretch_;
    stretch_start_ = events.size();
  } else if (last_event_line_ < steps_go_on_line_) {
    const auto is_outlived = [](const Fact<Event>& old) {
      return BearsOnEnding(old.value.kind) && old.value.kind <= kException;
    };
    if (++stretch_ > kKeptStretches)
      events.erase(std::remove_if(events.begin() + static_cast<ptrdiff_t>(stretch_start_), events.end(), is_outlived),
                   events.end());
    stretch_start_ = events.size();
  }
  last_event_line_ = std::max(last_event_line_, origin.line);
  return stretch_;
}

bool EndingTracker::MayRestart(const Scope& scope) const {
  return failed_scope_ && !has_ended_ && (failed_scope_->task < 0 || failed_scope_->task == scope.task);
}

EndingTracker EndingTracker::Restart(Facts& facts, const Source& restart) {
  if (job_.empty()) job_ = restart.file + ":" + std::to_string(restart.line);
  std::erase_if(facts.Of<Event>(), [](const Fact<Event>& event) { return event.value.kind == kRestarted; });
  facts.Of<Event>().push_back({{.kind = kRestarted, .subject = job_}, {}, Basis::kMeasured, restart});
  EndingTracker next;
  next.attempt_ = attempt_ + 1;
  next.job_ = job_;
  return next;
}

void EndingTracker::Finish(const std::vector<Series>& series, const std::string& file, Facts& facts) const {
  const auto add = [&](Event event, Source source) {
    facts.Of<Event>().push_back({std::move(event), {}, Basis::kMeasured, std::move(source)});
  };
  std::vector<Fact<Event>> kept = facts.Of<Event>();
  std::erase_if(kept, [&](const Fact<Event>& event) {
    return IsLastWords(event.value) && !StepsBearOut(event.value, event.source.line, series, facts);
  });
  facts.Of<Event>() = std::move(kept);
  bool has_finished = false;
  bool goes_on = false;
  for (size_t i = 0; i < advances_.size(); ++i) {
    const Source& last = series[i].last_source();
    if (steps_go_on_line_ > 0 && advances_[i].previous_line == steps_go_on_line_ && !std::exchange(goes_on, true))
      add({.kind = kStepsGoOn, .number = IsAtTotal(series[i]), .time_seconds = FindTimeOfYear(last.text)},
          {file, steps_go_on_line_});
    if (EndsTraining(series[i]) && !std::exchange(has_finished, true)) add({.kind = kTrainingDone}, {file, last.line});
  }
  if (attempt_ > 1 && !WasNoRestart()) add({.kind = kLaterAttempt, .subject = job_, .number = attempt_}, {file});
}

void NoteThatRunFollows(Facts& facts) {
  for (Fact<Event>& event : facts.Of<Event>()) {
    if (MayBeginJob(event.value)) event.value.subject = "another run";
  }
}

void NoteTimeAfterSteps(const std::vector<Series>& series, double last_time, const std::string& file, Facts& facts) {
  constexpr double kShortestPauseSeconds = 600;  // A log shows only some steps, and none while the job evaluates.
  const auto latest = std::ranges::max_element(series, {}, [](const Series& own) { return own.last_source().line; });
  if (latest == series.end() || IsAtTotal(*latest)) return;
  const std::optional<double> last_step = FindTimeOfYear(latest->last_source().text);
  if (!last_step || last_time - *last_step < kShortestPauseSeconds) return;
  facts.Of<Event>().push_back({{.kind = kStepsStopped, .number = ToInt(last_time - *last_step)},
                               {},
                               Basis::kMeasured,
                               {file, latest->last_source().line}});
}

}  // namespace paceline
