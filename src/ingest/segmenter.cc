#include "ingest/segmenter.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "ingest/fact_identity.h"
#include "ingest/timing.h"

namespace paceline {
namespace {

constexpr size_t kQuoteBytes = 300;
constexpr size_t kMaxSegments = 256;  // Of one file; later runs are read as part of the last.
constexpr size_t kMaxFacts = 30000;   // Of one segment. Enough for the start-up of a few thousand ranks.
constexpr size_t kMaxSeries = 2048;
constexpr size_t kDetailedSeries = 16;  // Further series keep fewer samples.
constexpr size_t kDetailedSamples = 2048;
constexpr size_t kCoarseSamples = 64;
constexpr int64_t kHeadingReachLines = 4;
constexpr int64_t kCommandReachLines = 25;  // Output further below a command may be someone else's.
constexpr double kSmallCallBytes = 256 << 10;

bool IsOutput(const FactValue& value, Basis basis) {
  return basis == Basis::kMeasured && !std::holds_alternative<Setting>(value);
}

bool IsOutcome(const FactValue& value) {
  if (const auto* event = std::get_if<Event>(&value)) return IsFailure(event->kind);
  if (const auto* progress = std::get_if<Progress>(&value)) return progress->figures.step.value_or(1) > 0;
  return std::holds_alternative<Call>(value) || std::holds_alternative<Profile>(value);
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
  if (row_) return AddTo(*row_, value, origin, basis);
  if (IsAboutMachine(value)) {
    if (machine_repeats_.size() < kMaxFacts &&
        machine_repeats_[IdentityOf(value, {.host = std::holds_alternative<GpuState>(value) ? origin.scope.host : ""},
                                    basis)]++ == 0) {
      Keep(out_.machine, value, origin, basis);
    }
    return;
  }
  if (heading_ && origin.line == heading_->last_line) return AddTo(*heading_, value, origin, basis);
  if (heading_ && origin.line > heading_->last_line + kHeadingReachLines) heading_.reset();
  const bool follows_heading = heading_ && origin.line > heading_->last_line;

  if (((follows_heading && current_.has_output) || BeginsRun(value, origin, basis)) &&
      out_.segments.size() - first_segment_ < kMaxSegments) {
    Close(current_);
  }
  if (follows_heading) {
    current_.run.label = heading_->run.label;
    current_.run.facts.Append(heading_->run.facts);
    heading_.reset();
  }
  AddTo(current_, value, origin, basis);
}

void Segmenter::AddLabel(const RunLabel& label, const Origin& origin) {
  if (row_ && out_.segments.size() - first_segment_ < kMaxSegments) Close(*row_);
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
  if (const auto* launch = std::get_if<Launch>(&value)) return BeginsRun(*launch);
  const Facts& facts = current_.run.facts;
  if (!current_.has_output && IsOutput(value, basis) && !facts.Of<Launch>().empty()) {
    return origin.line > current_.last_line + kCommandReachLines;
  }
  if (const auto* progress = std::get_if<Progress>(&value)) {
    const auto continues = [&](const Series& series) { return series.Continues(*progress, origin.scope); };
    const auto series = std::ranges::find_if(current_.series, continues);
    return series != current_.series.end() && series->Restarts(*progress);
  }
  if (const auto* member = std::get_if<Member>(&value)) return BeginsRun(*member, origin.scope);
  if (const auto* event = std::get_if<Event>(&value)) {
    if (event->kind == EventKind::kEnvironmentHeader) return facts.Has(event->kind);
    if (event->kind == EventKind::kTrainerHeader) return current_.has_outcome || facts.Has(event->kind);
    return event->kind == EventKind::kLauncherBanner && !current_.series.empty() && current_.has_outcome;
  }
  if (const auto* quantity = std::get_if<Quantity>(&value)) {
    const bool opens_run = quantity->measure == Measure::kWorldSize || quantity->measure == Measure::kTotalSteps;
    return opens_run && basis == Basis::kMeasured && current_.has_outcome && !current_.series.empty();
  }
  if (const auto* setting = std::get_if<Setting>(&value); setting != nullptr && setting->key == kTorch) {
    const Fact<Setting>* earlier = facts.Find(kTorch);
    return earlier != nullptr && CompareVersions(earlier->value.value, setting->value) != 0 &&
           earlier->scope.host == origin.scope.host && earlier->scope.task == origin.scope.task &&
           earlier->scope.rank == origin.scope.rank;
  }
  return false;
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
  const bool index_is_new =
      std::ranges::none_of(earlier, [&](const auto& other) { return other.value.host_index == launch.host_index; });
  return !index_is_new && !current_.series.empty();
}

// A rank that starts again, after its run had an outcome. NCCL's ranks join new communicators at any time.
bool Segmenter::BeginsRun(const Member& member, const Scope& scope) const {
  if (!current_.has_outcome || current_.members_log_progress || member.group_size < 0) return false;
  const auto earlier = current_.members.find(scope.rank);
  if (!member.of_subgroup) return earlier != current_.members.end() || !current_.series.empty();
  if (earlier == current_.members.end() || scope.pid < 0) return false;
  return std::ranges::none_of(current_.run.facts.Of<Member>(),
                              [&](const auto& other) { return other.scope.pid == scope.pid; }) &&
         earlier->second.pid >= 0 && earlier->second.host == scope.host;
}

void Segmenter::AddTo(Segment& segment, const FactValue& value, const Origin& origin, Basis basis) {
  if (segment.run.first_line == 0) segment.run.first_line = origin.line;
  segment.last_line = std::max(segment.last_line, origin.line);
  segment.has_output |= IsOutput(value, basis);
  segment.has_outcome |= IsOutcome(value);
  if (const auto* progress = std::get_if<Progress>(&value)) return AddProgress(segment, *progress, origin);
  if (const auto* call = std::get_if<Collective>(&value)) return AddCall(segment, *call, origin);

  int copies = std::holds_alternative<Launch>(value) || std::holds_alternative<Profile>(value) ? kMaxSeries : 1;
  if (const auto* member = std::get_if<Member>(&value); member != nullptr && member->group_size > 0) {
    if (segment.members.size() < kMaxFacts) segment.members.try_emplace(origin.scope.rank, origin.scope);
    segment.last_member_line = origin.line;
    if (!member->of_subgroup) copies = 2;  // A rank that two processes claim is evidence.
  }
  // A failure at the end of a huge log is the fact most worth keeping.
  if (segment.repeats.size() >= (IsOutcome(value) ? 2 * kMaxFacts : kMaxFacts)) return;
  int& repeats = segment.repeats[IdentityOf(value, origin.scope, basis)];
  if (repeats == copies) return;
  ++repeats;
  Keep(segment.run.facts, value, origin, basis);
}

void Segmenter::AddProgress(Segment& segment, const Progress& progress, const Origin& origin) {
  segment.members_log_progress |= segment.last_member_line == origin.line && progress.statistic != Statistic::kBarRate;
  auto series = std::ranges::find_if(segment.series,
                                     [&](const Series& known) { return known.Continues(progress, origin.scope); });
  if (series == segment.series.end()) {
    if (segment.series.size() == kMaxSeries) return;
    const size_t capacity = segment.series.size() < kDetailedSeries ? kDetailedSamples : kCoarseSamples;
    series = segment.series.emplace(series, progress, origin.scope, capacity);
  }
  series->Add(progress, origin, segment.tally);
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
  if (Contains(call.operation, "reduce")) segment.tally.reduced_bytes += call.bytes;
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
  }
  if (!run.facts.empty() || !run.series.empty()) {
    run.files = {file_};
    out_.segments.push_back(std::move(run));
  }
  segment = {};
}

void Segmenter::Finish() {
  Close(current_);
  const auto own = out_.segments.begin() + static_cast<ptrdiff_t>(first_segment_);
  std::stable_sort(own, out_.segments.end(), [](const Run& a, const Run& b) { return a.first_line < b.first_line; });
}

}  // namespace paceline
