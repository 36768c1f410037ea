#include "analysis/ending/signs.h"

#include <algorithm>
#include <csignal>
#include <map>

#include "base/signal_names.h"
#include "model/ending_hints.h"

namespace paceline {
namespace {

using enum EventKind;

constexpr int64_t kMessageLines = 6;  // NCCL's and CUDA's messages go on below the exception's line.

// What each file holds that shows the job to have gone on.
class Survival {
 public:
  Survival(const Run& run, const Timeline& timeline) : timeline_(timeline) {
    const auto note = [](int64_t& last, const Source& source) { last = std::max(last, source.line); };
    for (const Fact<Event>& event : run.facts.Of<Event>()) {
      File& file = files_[event.source.file];
      const EventKind kind = event.value.kind;
      if (Is(event.value, Hint::kReportBegins)) file.is_reported = true;
      if (Is(event.value, Hint::kTrainsAgain)) note(file.training_line, event.source);
      if (IsHint(event.value)) continue;
      if (kind == kOutputGoesOn) note(file.output_line, event.source);
      has_tasks_ |= event.scope.task >= 0;
      if (kind == kStepsGoOn && (file.steps == nullptr || LiesAbove(file.steps->source, event.source)))
        file.steps = &event;
      if (kind == kStepsGoOn &&
          event.value.time_seconds > (timed_steps_ ? timed_steps_->value.time_seconds : std::nullopt))
        timed_steps_ = &event;
      if (kind == kGroupUp || kind == kNcclInitComplete) note(file.group_line, event.source);
      if (kind == kLauncherBanner || kind == kTrainerHeader || kind == kTrainingDone)
        note(file.start_line, event.source);
      if (kind == kOutputGoesOn || (IsEnding(kind) && kind != kException)) file.sequels[event.source.line] = kind;
    }
    for (const Fact<Launch>& launch : run.facts.Of<Launch>()) {
      if (File& file = files_[launch.source.file]; !file.is_reported) note(file.start_line, launch.source);
    }
    for (const RankSteps& series : run.series) has_tasks_ |= series.scope.task >= 0;
  }

  Mark StepsAfter(Mark mark) const {
    const Mark steps = files_.at(mark->source.file).steps;
    if (steps != nullptr) return LiesAbove(mark->source, steps->source) ? steps : nullptr;
    return timed_steps_ != nullptr && timeline_.Precedes(mark, timed_steps_) ? timed_steps_ : nullptr;
  }

  bool GroupFormsAfter(Mark mark) const { return mark->source.line < files_.at(mark->source.file).group_line; }

  bool TrainsAgainAfter(Mark mark) const { return mark->source.line < files_.at(mark->source.file).training_line; }
  bool MuchFollows(Mark mark) const { return mark->source.line < files_.at(mark->source.file).output_line; }

  // Such as the traceback of a tool that the batch script ran before the job.
  bool OutputGoesOnAfter(Mark exception) const {
    const File& file = files_.at(exception->source.file);
    const auto sequel = file.sequels.upper_bound(exception->source.line);
    if (sequel != file.sequels.end() && sequel->second == kOutputGoesOn) return true;
    const bool is_labelled = exception->scope.task >= 0 || exception->scope.rank >= 0;
    const int64_t next_end = sequel == file.sequels.end() ? INT64_MAX : sequel->first;
    return (has_tasks_ && !is_labelled) || (exception->source.line < file.start_line && file.start_line < next_end);
  }

 private:
  struct File {
    Mark steps = nullptr;
    int64_t group_line = 0;
    int64_t start_line = 0;
    int64_t output_line = 0;
    int64_t training_line = 0;
    bool is_reported = false;  // Its commands are quoted after the job.
    std::map<int64_t, EventKind> sequels;
  };

  const Timeline& timeline_;
  std::map<std::string_view, File> files_;
  Mark timed_steps_ = nullptr;
  bool has_tasks_ = false;
};

Marks& ListOfException(Mark mark, const Survival& survival, EndingSigns& signs) {
  const Traceback& traceback = *mark->value.traceback;
  if (traceback.origin == ExceptionOrigin::kBackend) return signs.backend_errors;
  if (traceback.origin == ExceptionOrigin::kHelperProcess) return signs.helper_errors;
  if (traceback.unwinding >= Unwinding::kSummarized) return signs.fatal_errors;
  if (traceback.unwinding == Unwinding::kNotShown || survival.OutputGoesOnAfter(mark) ||
      survival.StepsAfter(mark) != nullptr)
    return signs.doubtful_errors;
  return traceback.unwinding == Unwinding::kToTheTop ? signs.fatal_errors : signs.printed_errors;
}

Marks& ListOf(Mark mark, const Survival& survival, EndingSigns& signs) {
  const EventKind kind = mark->value.kind;
  if (kind == kException) return ListOfException(mark, survival, signs);
  if (kind == kCollectiveTimeout || kind == kHeartbeatLost || kind == kEndedForHang) return signs.timeouts;
  if (kind == kPeerClosed || kind == kNcclError) return signs.lost_peers;
  if (!IsEnding(kind)) return signs.known_errors;
  const int signal = SignalOf(mark);
  if (IsCrashSignal(signal)) return signal == SIGABRT ? signs.aborts : signs.crashes;
  return signal > 0 || kind >= kSignalled ? signs.kills : signs.exits;
}

bool WasOutlived(Mark mark, const Survival& survival) {
  const Event& event = mark->value;
  if (event.kind == kMembersMissing && survival.GroupFormsAfter(mark)) return true;
  // Where the next launch appends to the log, Ctrl-C is the end of an earlier one.
  const Mark steps = survival.StepsAfter(mark);
  if (SignalOf(mark) == SIGINT) return steps != nullptr || survival.MuchFollows(mark);
  if (steps == nullptr) return false;
  if (event.kind >= kCancelled && event.time_seconds &&
      steps->value.time_seconds > *event.time_seconds + kLongestAftermathSeconds)
    return true;
  // Output that was buffered, or another rank's log, may lie below a process's last words.
  if (event.kind == kException) return event.traceback->unwinding < Unwinding::kToTheTop;
  return event.kind < kCollectiveTimeout || event.kind == kCommandExited || event.kind == kStepCancelled ||
         event.kind == kHostOutOfMemory;
}

// A script's own words count only at the end. Evaluation may follow a trainer's, but not a loop that was cut short.
Mark FindFinish(const Run& run, const Survival& survival) {
  Mark finish = nullptr;
  for (const Mark mark : run.facts.All({kSaysDone, kTrainingDone, kExitedWell})) {
    const Mark steps = survival.StepsAfter(mark);
    if (steps != nullptr && (mark->value.kind == kSaysDone || steps->value.number != 1)) continue;
    if (mark->value.kind != kExitedWell && survival.TrainsAgainAfter(mark)) continue;
    if (finish == nullptr || mark->value.kind > finish->value.kind) finish = mark;
  }
  return finish;
}

template <typename Predicate>
void SetAside(Marks& marks, EndingSigns& signs, Predicate was_outlived) {
  std::erase_if(marks, [&](Mark mark) { return was_outlived(mark) && signs.outlived.insert(mark).second; });
}

// Memory can run out and the job go on, so these count only beside a sign that a process ended.
void SetAsideShortages(const Run& run, const Survival& survival, EndingSigns& signs) {
  if (std::ranges::none_of(signs.kills, [](Mark kill) { return SignalOf(kill) == SIGKILL; }))
    SetAside(signs.kills, signs, [](Mark kill) { return Is(kill->value, Hint::kAtSomePoint); });
  for (const Marks* list : {&signs.fatal_errors, &signs.backend_errors, &signs.lost_peers, &signs.timeouts,
                            &signs.crashes, &signs.aborts, &signs.exits}) {
    if (!list->empty()) return;
  }
  if (!signs.kills.empty() && (run.HasGroup() || run.world_size > 1)) return;  // The others may have waited.
  SetAside(signs.known_errors, signs,
           [&](Mark error) { return error->value.kind == kOutOfMemory && survival.MuchFollows(error); });
}

}  // namespace

int SignalOf(Mark mark) {
  const Event& event = mark->value;
  if (event.kind == kCrashed || event.kind == kSignalled) return event.number;
  const bool has_status = event.kind == kRankExited || event.kind == kPeerExited || event.kind == kCommandExited;
  return has_status && event.number < 0 && event.number > -NSIG ? -event.number : 0;
}

bool IsLaunchersError(Mark exception) { return exception->value.subject.starts_with("Rendezvous"); }

bool IsPartOf(Mark message, Mark exception) {
  const int rank = message->scope.rank;
  return message->source.line >= exception->value.traceback->first_line &&
         message->source.line <= exception->source.line + kMessageLines &&
         (rank < 0 || exception->scope.rank < 0 || rank == exception->scope.rank) &&
         message->source.file == exception->source.file;
}

EndingSigns::EndingSigns(const Run& run, const Timeline& timeline) {
  const Survival survival(run, timeline);
  finish = FindFinish(run, survival);
  std::set<std::pair<std::string_view, int64_t>> replaced;
  std::set<std::pair<std::string_view, int64_t>> fatal_lines;
  for (const Mark mark : run.facts.All({kException})) {
    replaced.emplace(mark->source.file, mark->value.traceback->replaced_line);
    if (mark->value.traceback->unwinding >= Unwinding::kSummarized)
      fatal_lines.emplace(mark->source.file, mark->source.line);
  }
  // The agent that cannot say goodbye had reached the store before.
  Marks goodbyes = run.facts.All({kShutdownWarning});
  std::erase_if(goodbyes, [](Mark warning) { return warning->value.subject.empty(); });
  const Mark goodbye = timeline.Earliest(goodbyes);
  for (const Fact<Event>& event : run.facts.Of<Event>()) {
    const EventKind kind = event.value.kind;
    if (!IsFailure(kind)) continue;
    const std::pair<std::string_view, int64_t> place(event.source.file, event.source.line);
    if (kind == kException && replaced.contains(place)) continue;
    // The launcher ends the other ranks itself.
    if (kind == kPeerExited && SignalOf(&event) > 0 && !IsCrashSignal(SignalOf(&event))) continue;
    const bool follows_goodbye = kind == kStoreUnreachable && goodbye != nullptr && timeline.Precedes(goodbye, &event);
    if (follows_goodbye || (WasOutlived(&event, survival) && !fatal_lines.contains(place))) {
      outlived.insert(&event);
    } else {
      ListOf(&event, survival, *this).push_back(&event);
    }
  }
  SetAsideShortages(run, survival, *this);
}

}  // namespace paceline
