#include "ingest/segmenter.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/text/timestamp.h"
#include "ingest/fact_identity.h"
#include "ingest/helper_commands.h"
#include "ingest/timing.h"
#include "model/ending_hints.h"

namespace paceline {
namespace {

constexpr size_t kMostEndings = 200'000;
constexpr size_t kQuoteBytes = 300;
constexpr size_t kMostSegments = 10'000;  // Of one file.
constexpr size_t kMostMachineFacts = 30'000;
constexpr int kMostProfiles = 2048;  // Of one process.
constexpr int64_t kHeadingReachLines = 4;
constexpr int64_t kCommandReachLines = 25;  // Output further below a command may be someone else's.
constexpr double kSmallCallBytes = 256 << 10;

bool IsOutput(const FactValue& value, Basis basis) {
  return basis == Basis::kMeasured && !std::holds_alternative<Setting>(value);
}

bool IsOutcome(const FactValue& value) {
  if (const auto* event = std::get_if<Event>(&value)) {
    // A traceback may be that of a tool which ran before the job.
    const bool may_be_tools = event->traceback != nullptr && event->traceback->unwinding < Unwinding::kSummarized;
    return IsFailure(event->kind) && !may_be_tools;
  }
  if (const auto* progress = std::get_if<Progress>(&value)) return progress->figures.step.value_or(1) > 0;
  return std::holds_alternative<Call>(value) || std::holds_alternative<Profile>(value);
}

// Each host of one job may print the Trainer's summary, but with nearly the same rates.
bool IsAnotherSummary(const Facts& facts, const Quantity& quantity, const Origin& origin) {
  if (quantity.measure != Measure::kStepSeconds && quantity.measure != Measure::kSamplesPerSecond) return false;
  const Fact<Quantity>* earlier = facts.Find(quantity.measure, Basis::kMeasured);
  return earlier != nullptr && Contains(origin.text, "train_runtime") &&
         Contains(earlier->source.text, "train_runtime") && !Near(earlier->value.value, quantity.value, 0.1);
}

void AddBytes(const Collective& call, CollectiveTally& tally) {
  if (call.operation.empty()) return;
  const bool is_all_reduce = call.operation == "all_reduce";
  (is_all_reduce ? tally.reduced_bytes : tally.sharded_bytes) += call.bytes;
  if (is_all_reduce && call.value_bytes > 0) tally.reduced_values += call.bytes / call.value_bytes;
  if (call.group_size < 2) return;
  tally.sent_bytes += (is_all_reduce ? 2 : 1) * call.bytes * (call.group_size - 1) / call.group_size;
  if (call.bytes >= kSmallCallBytes && (tally.smallest_group == 0 || call.group_size < tally.smallest_group))
    tally.smallest_group = call.group_size;
}

// A job with another batch or other data has a bar with another total, so no count is seen to fall.
bool CountsEpochsAnew(const Progress& progress, const std::vector<Series>& all) {
  if (progress.statistic != Statistic::kBarRate || !progress.figures.epoch || progress.figures.epoch > 1) return false;
  return std::ranges::any_of(all, [&](const Series& series) {
    return series.statistic() == Statistic::kBarRate &&
           series.samples().back().figures.epoch > *progress.figures.epoch + 1;
  });
}

}  // namespace

Segmenter::Segmenter(std::string file, Observations& out)
    : file_(std::move(file)), out_(out), first_segment_(out.segments.size()) {}

void Segmenter::Add(const FactValue& value, const Origin& origin, Basis basis) {
  if (const auto* label = std::get_if<RunLabel>(&value)) return AddLabel(*label, origin);
  if (std::holds_alternative<SharedWatch>(value)) {
    Segment snapshot;
    AddTo(snapshot, value, origin, basis);
    return Close(snapshot);
  }
  if (const auto* event = std::get_if<Event>(&value)) {
    if (event->kind == EventKind::kSaves) return void(++current_.interludes.saves);
    if (event->kind == EventKind::kEvaluates) return void(++current_.interludes.evaluations);
  }
  // A hint neither begins a run nor is its output.
  if (const auto* hint = std::get_if<Event>(&value); hint != nullptr && IsHint(*hint)) {
    if (Is(*hint, Hint::kJobEnds)) return Close(current_);
    current_.is_reported |= Is(*hint, Hint::kReportBegins);
    if (current_.run.first_line > 0) AddEnding(current_, *hint, origin, basis);
    return;
  }
  if (row_) return AddTo(*row_, value, origin, basis);
  if (IsAboutMachine(value)) return AddToMachine(value, origin, basis);
  if (heading_ && origin.line == heading_->last_line) return AddTo(*heading_, value, origin, basis);
  if (heading_ && origin.line > heading_->last_line + kHeadingReachLines) heading_.reset();
  const bool follows_heading = heading_ && origin.line > heading_->last_line;

  if (!follows_heading && BeginsAttempt(value, origin.scope, basis)) {
    EndingTracker next = current_.ending.Restart(current_.run.facts, SourceOf(origin.line, origin.text));
    Close(current_);
    current_.ending = std::move(next);
  } else if ((follows_heading && current_.has_output) || BeginsRun(value, origin, basis)) {
    NoteThatRunFollows(current_.run.facts);
    Close(current_);
  }
  if (follows_heading) {
    current_.run.label = heading_->run.label;
    current_.run.facts.Append(heading_->run.facts);
    if (!current_.torch) current_.torch = heading_->torch;
    heading_.reset();
  }
  AddTo(current_, value, origin, basis);
}

void Segmenter::AddToMachine(const FactValue& value, const Origin& origin, Basis basis) {
  const size_t identity =
      IdentityOf(value, {.host = std::holds_alternative<GpuState>(value) ? origin.scope.host : ""}, basis);
  if (machine_facts_.contains(identity)) return;
  if (machine_facts_.size() == kMostMachineFacts)
    return limits_.Note("", kMostMachineFacts, "distinct facts about machines");
  machine_facts_.insert(identity);
  Keep(out_.machine, value, origin, basis);
}

void Segmenter::AddLabel(const RunLabel& label, const Origin& origin) {
  if (row_) Close(*row_);
  row_.reset();
  if (label.name.empty()) return;
  std::optional<Segment>& labelled = label.is_table_row ? row_ : heading_;
  labelled = Segment();
  labelled->run.label = label;
  labelled->run.label->name = ToUtf8(label.name, kQuoteBytes);
  labelled->last_line = origin.line;
}

bool Segmenter::BeginsRun(const FactValue& value, const Origin& origin, Basis basis) const {
  // A recording is one process, and its own fact is its last.
  if (!current_.run.facts.Of<Recording>().empty()) return true;
  if (!current_.series.empty() && current_.series[0].name() == kRecordedSeries) return false;
  if (current_.is_reported && (basis != Basis::kMeasured || !current_.has_outcome)) return false;
  if (const auto* launch = std::get_if<Launch>(&value)) return BeginsRun(*launch);
  if (BeginsAgain(value, origin.scope, basis)) return true;
  const Facts& facts = current_.run.facts;
  if (!current_.has_output && IsOutput(value, basis) && !facts.Of<Launch>().empty()) {
    const auto* event = std::get_if<Event>(&value);
    return origin.line > current_.last_line + kCommandReachLines && (event == nullptr || !BearsOnEnding(event->kind));
  }
  if (const auto* progress = std::get_if<Progress>(&value)) {
    const size_t series = current_.FindSeries(*progress, origin.scope);
    const bool is_first_epoch =
        series == current_.series.size() || !current_.series[series].samples().back().figures.epoch;
    if (is_first_epoch && CountsEpochsAnew(*progress, current_.series)) return true;
    if (series == current_.series.size()) return false;
    // A bar that opens again after its trainer's closing summary.
    const bool reopens = progress->statistic == Statistic::kBarRate && progress->figures.step == 0 &&
                         progress->figures.total && facts.Find(Measure::kStepSeconds, Basis::kMeasured) != nullptr &&
                         current_.series[series].samples().back().figures.step == progress->figures.total;
    if (reopens) return true;
    // No evaluation between two epochs takes so long, and none says that training is done.
    constexpr double kLongestPauseSeconds = 3 * 3600;
    if (current_.series[series].BeginsAfter(1, *progress, origin) &&
        (facts.Has(EventKind::kSaysDone) ||
         current_.series[series].BeginsAfter(kLongestPauseSeconds, *progress, origin)))
      return true;
    return current_.series[series].Restarts(*progress, origin);
  }
  if (const auto* member = std::get_if<Member>(&value)) return BeginsRun(*member, origin.scope);
  if (const auto* event = std::get_if<Event>(&value)) {
    if (event->kind == EventKind::kEnvironmentHeader) return facts.Has(event->kind);
    if (event->kind == EventKind::kTrainerHeader) return current_.has_outcome || facts.Has(event->kind);
    return event->kind == EventKind::kLauncherBanner && !current_.series.empty() && current_.has_outcome;
  }
  if (const auto* quantity = std::get_if<Quantity>(&value)) {
    if (basis == Basis::kMeasured && IsAnotherSummary(facts, *quantity, origin)) return true;
    const bool opens_run = quantity->measure == Measure::kWorldSize || quantity->measure == Measure::kTotalSteps;
    return opens_run && basis == Basis::kMeasured && current_.has_outcome && !current_.series.empty();
  }
  if (const auto* setting = std::get_if<Setting>(&value); setting != nullptr && setting->key == kTorch) {
    const std::optional<Fact<Setting>>& earlier = current_.torch;
    return earlier && CompareVersions(earlier->value.value, setting->value) != 0 &&
           earlier->scope.host == origin.scope.host && earlier->scope.task == origin.scope.task &&
           earlier->scope.rank == origin.scope.rank;
  }
  return false;
}

// A launcher that has ended, and prints its opening lines again.
bool Segmenter::BeginsAgain(const FactValue& value, const Scope& scope, Basis basis) const {
  if (!current_.ending.has_ended() || basis != Basis::kMeasured) return false;
  const auto is_same_writer = [&](const Scope& other) { return other.host == scope.host && other.task == scope.task; };
  const Facts& facts = current_.run.facts;
  if (const auto* event = std::get_if<Event>(&value); event != nullptr && event->kind == EventKind::kLauncherBanner)
    return std::ranges::any_of(facts.All({event->kind}),
                               [&](const auto* earlier) { return is_same_writer(earlier->scope); });
  const auto* size = std::get_if<Quantity>(&value);
  return size != nullptr && (size->measure == Measure::kWorldSize || size->measure == Measure::kHosts) &&
         std::ranges::any_of(facts.Of<Quantity>(), [&](const Fact<Quantity>& earlier) {
           return earlier.value.measure == size->measure && earlier.basis == basis && is_same_writer(earlier.scope);
         });
}

// At its usual log level torchrun does not announce a restart. Its ranks just start, or train, after it reported their
// end.
bool Segmenter::BeginsAttempt(const FactValue& value, const Scope& scope, Basis basis) const {
  if (basis != Basis::kMeasured || !current_.ending.MayRestart(scope)) return false;
  if (const auto* progress = std::get_if<Progress>(&value)) {
    const size_t series = current_.FindSeries(*progress, scope);
    return series == current_.series.size() || EndingTracker::Advances(current_.series[series], *progress);
  }
  if (const auto* event = std::get_if<Event>(&value))
    return event->kind == EventKind::kGroupUp || event->kind == EventKind::kTrainerHeader;
  const auto* quantity = std::get_if<Quantity>(&value);
  return std::holds_alternative<Member>(value) || (quantity != nullptr && quantity->measure == Measure::kWorldSize);
}

// The commands of one job's hosts differ in their index, and may lie anywhere among its output.
bool Segmenter::BeginsRun(const Launch& launch) const {
  const std::vector<Fact<Launch>>& earlier = current_.run.facts.Of<Launch>();
  if (earlier.empty()) return current_.has_outcome || !current_.members.empty();
  const Launch& first = earlier[0].value;
  if (first.launcher == "yolo" && launch.launcher == "torchrun" && !current_.has_outcome)
    return false;  // It echoes the command that it starts.
  const bool same_job = launch.hosts > 1 && launch.hosts == first.hosts && launch.script == first.script &&
                        launch.launcher == first.launcher && launch.backend == first.backend;
  if (!same_job || std::ssize(earlier) >= launch.hosts) return true;
  return current_.host_indices.contains(launch.host_index) && !current_.series.empty();
}

// A rank that starts again, after its run had an outcome. NCCL's ranks join new communicators at any time.
bool Segmenter::BeginsRun(const Member& member, const Scope& scope) const {
  if (!current_.has_outcome || current_.members_log_progress || member.group_size < 0) return false;
  const auto earlier = current_.members.find(scope.rank);
  if (!member.of_subgroup) return earlier != current_.members.end() || !current_.series.empty();
  if (earlier == current_.members.end() || scope.pid < 0) return false;
  return !current_.member_pids.contains(scope.pid) && earlier->second.pid >= 0 && earlier->second.host == scope.host;
}

void Segmenter::AddTo(Segment& segment, const FactValue& value, const Origin& origin, Basis basis) {
  if (segment.run.first_line == 0) segment.run.first_line = origin.line;
  segment.last_line = std::max(segment.last_line, origin.line);
  segment.has_output |= IsOutput(value, basis);
  segment.has_outcome |= IsOutcome(value);
  if (const auto* progress = std::get_if<Progress>(&value)) return AddProgress(segment, *progress, origin);
  if (const auto* call = std::get_if<Collective>(&value)) return AddCall(segment, *call, origin);

  int copies = std::holds_alternative<Launch>(value)    ? INT_MAX
               : std::holds_alternative<Profile>(value) ? kMostProfiles
                                                        : 1;
  if (const auto* member = std::get_if<Member>(&value); member != nullptr && member->group_size > 0) {
    segment.last_member_line = origin.line;
    if (!member->of_subgroup) copies = 2;  // A rank that two processes claim is evidence.
  }
  if (const auto* event = std::get_if<Event>(&value); event != nullptr && BearsOnEnding(event->kind))
    return AddEnding(segment, *event, origin, basis);
  const size_t identity = IdentityOf(value, origin.scope, basis);
  if (const auto known = segment.repeats.find(identity); known != segment.repeats.end() && known->second == copies) {
    if (std::holds_alternative<Profile>(value)) limits_.Note("a run of", kMostProfiles, "profiler tables");
    return;
  }
  if (!segment.room.TakeFact(origin.scope, IsOutcome(value) || std::holds_alternative<Member>(value), limits_)) return;
  ++segment.repeats[identity];
  segment.Index(value, origin.scope);
  Keep(segment.run.facts, value, origin, basis);
}

void Segmenter::Segment::Index(const FactValue& value, const Scope& scope) {
  if (const auto* member = std::get_if<Member>(&value)) {
    if (member->group_size > 0) members.try_emplace(scope.rank, scope);
    member_pids.insert(scope.pid);
  }
  if (const auto* launch = std::get_if<Launch>(&value)) host_indices.insert(launch->host_index);
  if (const auto* setting = std::get_if<Setting>(&value); setting != nullptr && setting->key == kTorch && !torch)
    torch = {*setting, scope};
}

size_t Segmenter::Segment::FindSeries(const Progress& progress, const Scope& scope) const {
  const auto found = series_index.find(std::tie(scope.rank, scope.task, progress.series));
  return found == series_index.end() ? series.size() : found->second;
}

// These have room of their own, since the end of a huge log is the part most worth keeping.
void Segmenter::AddEnding(Segment& segment, Event event, const Origin& origin, Basis basis) {
  const size_t stretch = segment.ending.NoteEvent(event, origin, segment.run.facts);
  if (std::exchange(segment.stretch, stretch) != stretch) segment.endings.clear();
  if (segment.endings.size() == kMostEndings) return limits_.Note("a run of", kMostEndings, "errors and exits");
  // A known message says which error a traceback is, so one that was caught must not use it up.
  const size_t tracebacks =
      IsFailure(event.kind) && event.kind < EventKind::kPeerClosed && origin.scope.pid < 0 ? segment.tracebacks : 0;
  if (!segment.endings.insert(IdentityOf(event, origin.scope, basis) + tracebacks).second) return;
  segment.tracebacks += event.kind == EventKind::kException;
  if (!event.time_seconds) event.time_seconds = FindTimeOfYear(origin.text);
  Keep(segment.run.facts, event, origin, basis);
}

void Segmenter::AddProgress(Segment& segment, const Progress& progress, const Origin& origin) {
  segment.members_log_progress |= segment.last_member_line == origin.line && progress.statistic != Statistic::kBarRate;
  const size_t index = segment.FindSeries(progress, origin.scope);
  if (index == segment.series.size()) {
    const std::optional<size_t> capacity = segment.room.TakeSeries(origin.scope, limits_);
    if (!capacity) return;
    segment.series.emplace_back(progress, origin.scope, *capacity);
    segment.series_index[{origin.scope.rank, origin.scope.task, progress.series}] = index;
  }
  const auto series = segment.series.begin() + static_cast<ptrdiff_t>(index);
  if (progress.statistic != Statistic::kSummary) segment.ending.NoteProgress(index, *series, progress, origin.line);
  series->Add(progress, origin, segment.tally, segment.interludes);
}

// Every rank calls the same collectives, so one process is counted.
void Segmenter::AddCall(Segment& segment, const Collective& call, const Origin& origin) const {
  if (!segment.tallied_process) {
    segment.tallied_process = origin.scope;
    segment.run.first_collective_call = SourceOf(origin.line, origin.text);
  }
  if (origin.scope.pid != segment.tallied_process->pid || origin.scope.host != segment.tallied_process->host) return;
  // People cut such logs short, but the sequence numbers still count the calls.
  const Collective last = std::exchange(segment.last_call, call);
  const bool follows = call.group == last.group && call.sequence > last.sequence && segment.tally.calls > 0;
  const double calls = follows ? static_cast<double>(*call.sequence - *last.sequence) : 1;
  segment.tally.calls += calls;
  if (call.bytes < kSmallCallBytes) segment.tally.small_calls += last.bytes < kSmallCallBytes ? calls : 1;
  AddBytes(call, segment.tally);
}

void Segmenter::Keep(Facts& facts, const FactValue& value, const Origin& origin, Basis basis) const {
  const auto keep = [&]<typename T>(const T& fact) {
    if constexpr (!std::is_same_v<T, RunLabel> && !std::is_same_v<T, Progress> && !std::is_same_v<T, Collective>) {
      facts.Of<T>().push_back({fact, origin.scope, basis, SourceOf(origin.line, origin.text)});
    }
  };
  std::visit(keep, value);
  if (!std::holds_alternative<Profile>(value)) return;
  for (ProfileRow& row : facts.Of<Profile>().back().value.rows) row.source = SourceOf(row.source.line, row.source.text);
}

Source Segmenter::SourceOf(int64_t line, std::string_view text) const {
  return {file_, line, ToUtf8(Trim(text), kQuoteBytes)};
}

void Segmenter::Close(Segment& segment) {
  Run& run = segment.run;
  for (const Series& series : segment.series) {
    RankSteps& timing = run.series.emplace_back(Summarize(series));
    timing.source = SourceOf(timing.source.line, timing.source.text);
    for (Reading& reading : timing.readings) reading.source = SourceOf(reading.source.line, reading.source.text);
    if (timing.history == nullptr) continue;
    for (Episode& episode : timing.history->episodes) {
      if (episode.source) episode.source = SourceOf(episode.source->line, episode.source->text);
    }
  }
  segment.ending.Finish(segment.series, file_, run.facts);
  run.files = {file_};
  if (segment.ending.WasNoRestart()) {
    Run& earlier = out_.segments.back();
    std::erase_if(earlier.facts.Of<Event>(),
                  [](const auto& event) { return event.value.kind == EventKind::kRestarted; });
    earlier.facts.Append(run.facts);
    earlier.series.insert(earlier.series.end(), run.series.begin(), run.series.end());
  } else if (!run.facts.empty() || !run.series.empty()) {
    out_.segments.push_back(std::move(run));
    if (out_.segments.size() - first_segment_ > kMostSegments) {
      out_.segments.pop_back();
      limits_.Note("", kMostSegments, "runs");
    }
  }
  segment = {};
}

void Segmenter::Finish(LimitsPassed& limits, std::optional<double> last_time) {
  if (last_time) NoteTimeAfterSteps(current_.series, *last_time, file_, current_.run.facts);
  Close(current_);
  limits.Merge(limits_);
  const auto own = out_.segments.begin() + static_cast<ptrdiff_t>(first_segment_);
  for (auto segment = own; segment != out_.segments.end(); ++segment) segment->is_cut = !limits.empty();
  std::stable_sort(own, out_.segments.end(), [](const Run& a, const Run& b) { return a.first_line < b.first_line; });
  FoldHelperCommands(out_.segments, first_segment_);
}

}  // namespace paceline
