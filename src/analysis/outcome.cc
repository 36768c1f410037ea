#include "analysis/outcome.h"

#include <algorithm>

#include "analysis/ending/earlier_jobs.h"
#include "analysis/ending/first_failure.h"

namespace paceline {
namespace {

using enum EventKind;

constexpr size_t kMostWarnings = 3;

// An error that lies with one rank, whatever the others then report of the network.
bool IsLocalError(EventKind kind) {
  return kind == kOutOfMemory || kind == kCudaError || kind == kSharedMemoryFailed || kind == kUnusedParametersError;
}

bool IsAboutConnection(EventKind kind) {
  return (kind >= kStoreUnreachable && kind <= kGlooConnectFailed) || kind == kRanksMissedBarrier ||
         kind == kGroupRootMissing || kind == kPeerClosed;
}

bool FollowsFrom(EventKind kind, const FirstFailure& first, const Outcome& outcome) {
  // The outcome holds what the endings say.
  if (IsEnding(kind) || !outcome.first_failure) return true;
  if (first.kind == FailureKind::kKnownError) return IsLocalError(first.mark->value.kind) && IsAboutConnection(kind);
  return outcome.first_failure->ExplainsWaits() || outcome.first_failure->IsFromOutside();
}

void AddWarnings(const Run& run, const EndingSigns& signs, Outcome& outcome) {
  Marks warnings = run.facts.All({kShutdownWarning});
  if (outcome.ending == Ending::kFinished)
    warnings.insert(warnings.end(), signs.backend_errors.begin(), signs.backend_errors.end());
  for (size_t i = 0; i < std::min(warnings.size(), kMostWarnings); ++i)
    outcome.shutdown_warnings.push_back(warnings[i]->source);
  for (const Fact<Event>& event : run.facts.Of<Event>()) {
    const bool was_outlived = event.value.kind == kException &&
                              (signs.outlived.contains(&event) || outcome.ending == Ending::kFinished) &&
                              event.value.traceback->origin != ExceptionOrigin::kBackend &&
                              event.value.traceback->unwinding != Unwinding::kNotShown;
    if (!outcome.ignored_exception && (was_outlived || event.value.kind == kIgnoredException))
      outcome.ignored_exception = event.source;
  }
}

void AddPause(const Run& run, Outcome& outcome) {
  constexpr double kShortestPauseSeconds = 30;
  constexpr double kShortestPauseSteps = 20;
  const std::optional<double> step = run.seconds[Phase::kStep];
  if (!step || (outcome.ending != Ending::kUnknown && outcome.ending != Ending::kRunning)) return;
  for (const Mark pause : run.facts.All({kStepsStopped})) {
    const double seconds = pause->value.number;
    if (seconds >= std::max(kShortestPauseSeconds, kShortestPauseSteps * *step))
      outcome.seconds_without_step = std::max(seconds, outcome.seconds_without_step.value_or(0));
  }
}

void AddAttempt(const Run& run, Outcome& outcome) {
  if (const Mark restart = run.facts.Find(kRestarted)) {
    outcome.restart = restart->source;
    outcome.attempt = 1;
  }
  if (const Mark later = run.facts.Find(kLaterAttempt)) outcome.attempt = later->value.number;
}

}  // namespace

Outcome ExtractOutcome(Run& run) {
  DropEarlierJobs(run);
  const Timeline timeline(run.facts);
  const EndingSigns signs(run, timeline);
  const FirstFailure first = FindFirstFailure(run, timeline, signs);
  Outcome outcome{.completed_training = signs.finish != nullptr && signs.finish->value.kind == kTrainingDone};
  if (first.mark != nullptr) {
    outcome.first_failure = Describe(first, run, timeline, signs);
    outcome.ending = first.kill != nullptr ? Ending::kKilled : first.ended_job ? Ending::kFailed : Ending::kUnknown;
    outcome.source = (first.kill != nullptr ? first.kill : first.mark)->source;
    if (OpensAgainAfter(run, *outcome.source)) outcome.ending = Ending::kUnknown;
  } else if (signs.finish != nullptr) {
    outcome.ending = Ending::kFinished;
    outcome.source = signs.finish->source;
  }
  if (outcome.ending == Ending::kUnknown && run.facts.Has(kStillRunning)) outcome.ending = Ending::kRunning;
  AddWarnings(run, signs, outcome);
  AddPause(run, outcome);
  AddAttempt(run, outcome);

  // Decided before any is removed, since `first` and `signs` point at the events.
  std::vector<Fact<Event>>& events = run.facts.Of<Event>();
  std::vector<bool> is_dropped;
  is_dropped.reserve(events.size());
  for (const Fact<Event>& event : events) {
    const EventKind kind = event.value.kind;
    is_dropped.push_back(IsFailure(kind) && (signs.outlived.contains(&event) || FollowsFrom(kind, first, outcome)));
  }
  if (outcome.first_failure && FollowsFrom(kCollectiveTimeout, first, outcome)) run.facts.Of<Call>().clear();
  std::erase_if(events, [&](const Fact<Event>& event) { return is_dropped[&event - events.data()]; });
  return outcome;
}

}  // namespace paceline
