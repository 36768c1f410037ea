// A rank that starts late, or flushes its output as it dies, also repeats a log's opening after an error. So a job
// begins there only if what follows cannot be a consequence of what came before.

#include "analysis/ending/earlier_jobs.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <span>

#include "analysis/ending/signs.h"
#include "model/ending_hints.h"

namespace paceline {
namespace {

using enum EventKind;

// What a stretch of a log shows.
struct Stretch {
  Mark error = nullptr;      // The script's first.
  Mark scheduler = nullptr;  // Its last word.
  std::optional<double> last_time;
  bool has_ending = false;
  bool launcher_reports = false;
  bool has_exit = false;
  bool is_interrupted = false;
  bool trains = false;
  bool goes_on = false;
  bool is_another_script = false;

  explicit Stretch(std::span<const Mark> marks) {
    for (const Mark mark : marks) {
      const Event& event = mark->value;
      if (error == nullptr && event.kind == kException && event.traceback->origin != ExceptionOrigin::kBackend &&
          event.traceback->unwinding != Unwinding::kNotShown)
        error = mark;
      if (event.kind >= kCancelled) scheduler = mark;
      if (IsFailure(event.kind)) last_time = std::max(last_time, event.time_seconds);
      has_ending |= IsEnding(event.kind) || event.kind == kCollectiveTimeout;
      launcher_reports |= event.kind == kRankExited || event.kind == kLauncherGaveUp;
      has_exit |= event.kind >= kRankExited;
      is_interrupted |= SignalOf(mark) == SIGINT;
      trains |= event.kind == kStepsGoOn || event.kind == kTrainingDone;
      goes_on |= event.kind == kOutputGoesOn && !IsHint(event);
      is_another_script |= Is(event, Hint::kAnotherScript);
    }
  }
};

bool IsAnotherJob(const Stretch& earlier, const Stretch& later, const Run& run) {
  const Mark ended = earlier.scheduler;
  if (ended != nullptr && ended->value.time_seconds &&
      later.last_time > *ended->value.time_seconds + kLongestAftermathSeconds)
    return true;
  if (later.is_another_script || (later.launcher_reports && !earlier.has_exit)) return false;
  if (later.error != nullptr)
    return earlier.error == nullptr || earlier.error->value.subject != later.error->value.subject ||
           earlier.error->value.detail != later.error->value.detail;
  if (!later.has_ending) return (later.trains && run.Trains()) || (ended != nullptr && later.goes_on);
  // Ranks may wait for one that failed until someone ends them.
  const bool may_have_waited = !later.trains && !earlier.launcher_reports && (run.HasGroup() || run.world_size > 1);
  return (later.scheduler != nullptr || later.is_interrupted) && !may_have_waited &&
         (ended == nullptr || later.trains || later.is_interrupted);
}

// The hint at which the last job begins; null if there is only one. `marks` are one file's, in order.
Mark FindLastJob(std::span<const Mark> marks, const Run& run) {
  const auto is_start = [](Mark mark) { return MayBeginJob(mark->value); };
  const auto has_ended = [](Mark mark) { return IsFailure(mark->value.kind); };
  Mark last = nullptr;
  auto job = marks.begin();
  auto start = std::find_if(std::ranges::find_if(marks, has_ended), marks.end(), is_start);
  while (start != marks.end()) {
    const auto end = std::find_if(start + 1, marks.end(), is_start);
    const Stretch later({start, end});
    if ((Is((*start)->value, Hint::kScriptEdited) && later.has_ending) ||
        IsAnotherJob(Stretch({job, start}), later, run))
      last = *(job = start);
    start = end;
  }
  return last;
}

}  // namespace

bool OpensAgainAfter(const Run& run, const Source& end) {
  const std::vector<Fact<Event>>& events = run.facts.Of<Event>();
  const auto follows = [&](const Fact<Event>& event) {
    return MayBeginJob(event.value) && event.value.subject.empty() && LiesAbove(end, event.source);
  };
  const auto ends_all_ranks = [](const Fact<Event>& event) { return event.value.kind >= kRankExited; };
  const bool may_be_late_rank = (run.HasGroup() || run.world_size > 1 || run.facts.Has(kLauncherBanner)) &&
                                std::ranges::none_of(events, ends_all_ranks);
  return !may_be_late_rank && std::ranges::any_of(events, follows);
}

void DropEarlierJobs(Run& run) {
  std::vector<Fact<Event>>& events = run.facts.Of<Event>();
  if (std::ranges::none_of(events, MayBeginJob, &Fact<Event>::value)) return;
  std::map<std::string, Marks> files;
  for (const Fact<Event>& event : events) {
    if (BearsOnEnding(event.value.kind)) files[event.source.file].push_back(&event);
  }
  std::map<std::string, int64_t> starts;
  std::map<std::string, int64_t> last_failures;
  for (auto& [file, marks] : files) {
    std::ranges::stable_sort(marks, {}, [](Mark mark) { return mark->source.line; });
    if (const Mark start = FindLastJob(marks, run)) starts[file] = start->source.line;
    for (const Mark mark : marks) {
      if (IsFailure(mark->value.kind)) last_failures[file] = mark->source.line;
    }
  }
  std::erase_if(run.facts.Of<Call>(),
                [&](const Fact<Call>& call) { return call.source.line < starts[call.source.file]; });
  std::erase_if(events, [&](const Fact<Event>& event) {
    const auto& [file, line] = std::tie(event.source.file, event.source.line);
    if (MayBeginJob(event.value)) return line != starts[file] && line < last_failures[file];
    return BearsOnEnding(event.value.kind) && event.value.kind != kLaterAttempt && line < starts[file];
  });
}

}  // namespace paceline
