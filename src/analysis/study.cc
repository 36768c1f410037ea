#include "analysis/study.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/comparison.h"
#include "analysis/grouping.h"
#include "analysis/trace/changes.h"
#include "analysis/trace/matching.h"
#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr size_t kMostFilesListed = 4;

void NameRuns(std::vector<Run>& runs) {
  std::map<std::string, int> uses;
  for (Run& run : runs) {
    const bool shares_file =
        std::ranges::count_if(runs, [&](const Run& other) { return other.files[0] == run.files[0]; }) > 1;
    const bool has_own_folder = !run.facts.Of<Recording>().empty() && Contains(run.files[0], "/");
    run.name = has_own_folder ? run.files[0].substr(0, run.files[0].rfind('/'))
               : shares_file  ? fmt::format("{}:{}", run.files[0], run.first_line)
                              : run.files[0];
    // A launcher that restarts its ranks records each attempt in one folder.
    if (const int count = ++uses[run.name]; has_own_folder && count > 1) run.name += fmt::format(" #{}", count);
  }
}

// What a flag says about the size or speed of a job fills gaps when there are several runs, which may differ in it.
void ApplyFlags(const Facts& flags, Study& study) {
  if (study.runs.empty() && !flags.Of<Quantity>().empty()) study.runs.push_back({.files = {"command line"}});
  for (const Fact<Link>& link : flags.Of<Link>()) study.machine.Of<Link>().push_back(link);
  for (const Fact<Quantity>& flag : flags.Of<Quantity>()) {
    const Measure measure = flag.value.measure;
    if (measure == Measure::kCpus) study.machine.Of<Quantity>().push_back(flag);
    for (Run& run : study.runs) {
      const bool is_known = (measure == Measure::kWorldSize && run.world_size) ||
                            (measure == Measure::kHosts && run.hosts) ||
                            (measure == Measure::kStepSeconds && run.IsTimed());
      if (!is_known || study.runs.size() == 1) run.facts.Of<Quantity>().push_back(flag);
    }
  }
  for (Run& run : study.runs) {
    for (const Fact<Setting>& flag : flags.Of<Setting>()) {
      if (run.facts.Find(flag.value.key) == nullptr || study.runs.size() == 1) run.facts.Of<Setting>().push_back(flag);
    }
    Settle(run);
  }
}

// Runs that are compared train one model, unless they say otherwise.
void ShareModelSize(std::vector<Run>& runs) {
  std::optional<Fact<Quantity>> size;
  for (const Run& run : runs) {
    const Fact<Quantity>* own = run.facts.Find(Measure::kParameters);
    if (own != nullptr && size && own->value.value != size->value.value) return;
    if (own != nullptr) size = *own;
  }
  for (Run& run : runs) {
    if (size && run.facts.Find(Measure::kParameters) == nullptr) run.facts.Of<Quantity>().push_back(*size);
  }
}

// A one-GPU log seldom says that it is one. Beside a distributed run, its steps per epoch or its command show it.
void InferWorldSize(Run& run, Study& study) {
  if (run.world_size || !run.IsTimed()) return;
  for (const Run& other : study.runs) {
    if (&other == &run || (!other.world_size && !other.SpansHosts())) continue;
    std::string reason;
    int size = 1;
    const bool is_larger = other.world_size > 1 || other.SpansHosts();
    // Against a single rank, fewer steps could as well be a larger batch, unless this run is known to be distributed.
    if (other.world_size && (is_larger || run.SpansHosts() || run.HasGroup()) && run.steps_per_epoch &&
        other.steps_per_epoch && !Near(*run.steps_per_epoch, *other.steps_per_epoch, 0.1)) {
      const double implied = *other.steps_per_epoch * *other.world_size / *run.steps_per_epoch;
      size = ToInt(implied);
      if (size >= 1 && Near(implied, size, 0.03)) reason = "its steps per epoch";
    }
    const bool is_plain = run.launch() != nullptr && run.launch()->value.launcher == "python";
    if (reason.empty() && is_plain && is_larger && !run.HasGroup() && !run.SpansHosts()) {
      size = 1;
      reason = "its command";
    }
    if (reason.empty()) continue;
    run.facts.Of<Quantity>().push_back({{Measure::kWorldSize, 1.0 * size}, {}, Basis::kStated, {run.files[0]}});
    Settle(run);
    study.decisions.push_back(
        fmt::format("{} does not give its size: {} by {}.", run.name, Plural(size, "rank"), reason));
    return;
  }
}

void NoteGrouping(Study& study) {
  std::map<std::string, int> runs_in_file;
  for (const Run& run : study.runs) {
    ++runs_in_file[run.files[0]];
    const size_t of_ranks =
        run.facts.Of<Recording>().size() + run.Traces().size() + run.facts.Of<SharedFlightRecord>().size();
    if (run.files.size() < 2 || of_ranks == run.files.size()) continue;
    std::vector<std::string> others(run.files.begin() + 1, run.files.end());
    if (others.size() > kMostFilesListed)
      others = {others[0], Plural(static_cast<double>(others.size() - 1), "more file")};
    study.decisions.push_back(fmt::format("{} goes with {}.", run.name, Join(others, ", ")));
  }
  for (const auto& [file, count] : runs_in_file) {
    if (count > 1) study.decisions.push_back(fmt::format("{} holds {} runs.", file, count));
  }
}

void FindGrownPhase(const Run& baseline, const Run& other, Comparison& comparison) {
  constexpr double kClearGrowth = 1.07;
  const std::optional<double> before = baseline.seconds[Phase::kStep];
  const std::optional<double> after = other.seconds[Phase::kStep];
  if (!before || !(after > *before * kClearGrowth)) return;
  double rest = *after - *before;
  bool is_whole = true;
  const auto offer = [&](std::string_view name, double growth) {
    if (growth <= std::max(comparison.grown_seconds, (*after - *before) / 3)) return;
    comparison.grown_phase = name;
    comparison.grown_seconds = growth;
  };
  for (const Phase phase :
       {Phase::kData, Phase::kForward, Phase::kBackward, Phase::kCommunication, Phase::kOptimizer}) {
    const bool in_both = baseline.seconds[phase] && other.seconds[phase];
    const double growth = in_both ? *other.seconds[phase] - *baseline.seconds[phase] : 0;
    is_whole &= in_both;
    rest -= growth;
    offer(NameOf(phase), growth);
  }
  if (is_whole) offer("rest", rest);
}

void AddTraceChanges(const Run& baseline, const Run& other, Comparison& comparison) {
  constexpr double kManyMoreCalls = 0.3;
  if (baseline.Traces().empty() || other.Traces().empty()) return;
  comparison.changes = CompareTraces(baseline.Traces(), other.Traces());
  if (other.timed_by_profile && comparison.changes->is_noise.value_or(false)) comparison.grown_phase.reset();
  for (const WorkChange& change : comparison.changes->work) {
    const auto [before, after] = change.calls;
    if (change.kind != WorkKind::kCopy || !Contains(change.name, " to ") || std::abs(after - before) < 1 ||
        Near(before, after, kManyMoreCalls))
      continue;
    comparison.differences.push_back(
        {fmt::format("{} copies", change.name), FormatNumber(before), FormatNumber(after), true});
  }
}

void Compare(Study& study, size_t baseline) {
  for (size_t other = 0; other < study.runs.size(); ++other) {
    if (other == baseline) continue;
    const Run& a = study.runs[baseline];
    const Run& b = study.runs[other];
    Comparison comparison{.baseline = baseline, .other = other, .differences = FindDifferences(a, b)};
    const bool are_comparable = study.sides_named || !TrainDifferentModels(a, b);
    if (const std::optional<Speedup> speedup = are_comparable ? MeasureSpeedup(a, b) : std::nullopt) {
      comparison.speedup = speedup->ratio;
      comparison.efficiency = speedup->efficiency;
      comparison.method = speedup->method;
    }
    FindGrownPhase(a, b, comparison);
    AddTraceChanges(a, b, comparison);
    if (comparison.speedup || study.sides_named || a.IsTimed() == b.IsTimed() || !b.IsTableRow())
      study.comparisons.push_back(comparison);
  }
  std::stable_partition(study.comparisons.begin(), study.comparisons.end(),
                        [](const Comparison& comparison) { return comparison.speedup.has_value(); });
}

void Complete(Study& study, const Facts& flags) {
  ApplyFlags(flags, study);
  NameRuns(study.runs);
  NoteGrouping(study);
  ShareModelSize(study.runs);
  study.standstills = FindStandstills(study.machine);
  for (Run& run : study.runs) {
    InferWorldSize(run, study);
    run.matched = MatchRanks(run.Traces());
  }
}

// The run that was timed longest.
Run MainRun(Observations& side, std::string_view side_name, Study& study) {
  std::vector<Run> runs = GroupIntoRuns(std::move(side.segments), study.decisions);
  study.machine.Append(side.machine);
  if (runs.empty()) return {.files = {std::string(side_name)}};
  const auto weight = [](const Run& run) {
    return std::pair(run.IsTimed(), run.MainTiming() == nullptr ? 0 : run.MainTiming()->lines);
  };
  Run& main = *std::ranges::max_element(runs, {}, weight);
  if (runs.size() > 1) {
    study.decisions.push_back(fmt::format("Side {} holds {} runs; the longest, from {}:{}, was compared.", side_name,
                                          runs.size(), main.files[0], main.first_line));
  }
  return std::move(main);
}

}  // namespace

Study MakeStudy(Observations observations, const Facts& flags) {
  Study study{.machine = std::move(observations.machine)};
  study.runs = GroupIntoRuns(std::move(observations.segments), study.decisions);
  Complete(study, flags);
  Compare(study, ChooseBaseline(study.runs));
  return study;
}

Study MakeStudy(Observations baseline, Observations other, const Facts& flags) {
  Study study{.sides_named = true};
  study.runs.push_back(MainRun(baseline, "A", study));
  study.runs.push_back(MainRun(other, "B", study));
  Complete(study, flags);
  Compare(study, 0);
  return study;
}

RunSummary Summarize(const Run& run) {
  RunSummary summary{run.name,    run.files,           run.world_size,    run.hosts,
                     run.seconds, run.steps_per_epoch, run.epoch_seconds, run.samples_per_second};
  std::map<int, RankSummary> ranks;
  for (const int rank : run.ranks) ranks[rank].rank = rank;
  for (const Fact<Member>& member : run.facts.Of<Member>()) {
    if (member.scope.rank >= 0 && ranks[member.scope.rank].host.empty())
      ranks[member.scope.rank].host = member.scope.host;
  }
  for (const Timing* timing : run.RankTimings()) ranks[timing->scope.rank].seconds = timing->seconds;
  for (const Fact<Recording>& recording : run.facts.Of<Recording>()) {
    if (recording.value.fix && (!summary.fix || recording.scope.rank == 0)) summary.fix = recording.value.fix;
    const StepRecord& total = recording.value.total;
    if (total.count == 0) continue;
    RankSummary& rank = ranks[recording.scope.rank];
    rank.collective_calls = total.calls / total.count;
    rank.collective_bytes = total.bytes / total.count;
    rank.collective_seconds = total.collectives / total.count;
    summary.is_recorded = true;
  }
  summary.matched = run.matched;
  for (size_t i = 0; const Fact<SharedTrace>& trace : run.facts.Of<SharedTrace>()) {
    RankSummary& rank = ranks[trace.scope.rank];
    rank.trace = trace.value;
    if (!rank.seconds[Phase::kStep] && trace.value->has_steps) rank.seconds = PhasesOf(trace.value->mean);
    if (run.matched) rank.waiting_seconds = run.matched->ranks[i++].waiting;
  }
  for (const auto& [rank, entry] : ranks) summary.ranks.push_back(entry);
  return summary;
}

}  // namespace paceline
