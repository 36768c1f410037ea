#include "diagnosis/diagnose.h"

#include <algorithm>
#include <map>

#include "analysis/epochs.h"
#include "analysis/planning.h"
#include "analysis/probed_hosts.h"
#include "checks/registry.h"
#include "checks/remedies/remedies.h"
#include "diagnosis/doubts.h"
#include "diagnosis/given_facts.h"
#include "diagnosis/later_jobs.h"
#include "diagnosis/resolver.h"
#include "diagnosis/verdict.h"
#include "diagnosis/whole_run.h"

namespace paceline {
namespace {

void AddTokens(const RunAnalysis& run, RunSummary& summary) {
  const std::vector<Fact<Recording>>& recordings = run.facts.Of<Recording>();
  // Ranks that share a model's layers may share their tokens too.
  if (recordings.empty() || !(run.seconds[Phase::kStep] > 0) || run.parallelism.strategy == Strategy::kModelParallel)
    return;
  double tokens = 0;
  for (const Fact<Recording>& recording : recordings) {
    if (!(recording.value.total.tokens > 0)) return;
    tokens += recording.value.total.tokens / recording.value.total.count / static_cast<double>(recordings.size());
  }
  summary.tokens_per_second = tokens * run.world_size.value_or(1) / *run.seconds[Phase::kStep];
  // The agent has counted the weights of only the first module that a step calls.
  constexpr double kFewestFlopsForWeight = 2;
  const double flops = recordings[0].value.flops_per_token;
  if (flops > kFewestFlopsForWeight * run.facts.Value(Measure::kParameters).value_or(0) &&
      !run.parallelism.SplitsModel())
    summary.flops_per_second = flops * *summary.tokens_per_second;
}

}  // namespace

RunSummary Summarize(const RunAnalysis& run) {
  RunSummary summary{run.name,    run.files,           run.world_size,    run.hosts,
                     run.seconds, run.steps_per_epoch, run.epoch_seconds, run.samples_per_second};
  if (!ShowsEpoch(run)) {
    summary.steps_per_epoch.reset();
    if (!HasOwnEpochTime(run)) summary.epoch_seconds.reset();
  }
  std::map<int, RankSummary> ranks;
  for (const int rank : run.ranks) ranks[rank].rank = rank;
  for (const Fact<Member>& member : run.facts.Of<Member>()) {
    if (member.scope.rank >= 0 && ranks[member.scope.rank].host.empty())
      ranks[member.scope.rank].host = member.scope.host;
  }
  for (const RankSteps* timing : run.StepsByRank()) ranks[timing->scope.rank].seconds = timing->seconds;
  for (const Fact<Recording>& recording : run.facts.Of<Recording>()) {
    if (recording.value.fix && (!summary.fix || recording.scope.rank == 0)) summary.fix = recording.value.fix;
    const StepRecord& total = recording.value.total;
    RankSummary& rank = ranks[recording.scope.rank];
    for (const ProcessStatus& status : recording.value.statuses) {
      if (status.peak_host_bytes > rank.peak_host_bytes.value_or(0)) rank.peak_host_bytes = status.peak_host_bytes;
      if (status.peak_device_bytes > rank.peak_device_bytes.value_or(0))
        rank.peak_device_bytes = status.peak_device_bytes;
    }
    if (total.count == 0) continue;
    rank.collective_calls = total.calls / total.count;
    rank.collective_bytes = total.bytes / total.count;
    rank.collective_seconds = total.collectives / total.count;
    summary.is_recorded = true;
  }
  AddTokens(run, summary);
  summary.link_bytes = LinkBytesOf(run);
  if (run.split_traffic && run.split_traffic->is_counted) summary.groups = run.split_traffic->groups;
  summary.time = run.time;
  summary.outcome = run.outcome;
  summary.parallelism = run.parallelism;
  summary.step_estimate = run.step_estimate;
  summary.step_unit = run.step_unit;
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

Report Diagnose(const Study& study) {
  Report report{.comparisons = study.comparisons, .decisions = study.decisions, .gate = study.gate};
  std::vector<Candidate> candidates;
  const std::vector<bool> superseded = FindSupersededRuns(study);
  for (const Check& check : AllChecks()) {
    Findings found(study, check.explanation);
    for (const RunAnalysis& run : study.runs) {
      if (superseded[study.IndexOf(run)] && check.explanation.kind == FindingKind::kStops) continue;
      if (check.check_run != nullptr) check.check_run(study, run, found);
    }
    if (check.check_study != nullptr) check.check_study(study, found);
    const size_t unprobed = found.findings().size();
    for (const Fact<SharedProbe>& probe : study.machine.Of<SharedProbe>()) {
      if (check.check_probe != nullptr) check.check_probe(study, *probe.value, found);
    }
    for (Finding& finding : found.findings()) DoubtIfDisputed(study, finding);
    for (size_t i = 0; i < found.findings().size(); ++i)
      candidates.push_back({std::move(found.findings()[i]), &check, i >= unprobed});
    for (NextStep& step : found.next_steps()) {
      const bool is_repeat =
          std::ranges::find(report.next_steps, step.question, &NextStep::question) != report.next_steps.end();
      if (!is_repeat) report.next_steps.push_back(std::move(step));
    }
  }
  report.has_regression =
      std::ranges::any_of(candidates, [](const Candidate& candidate) { return candidate.finding.id == "regression"; });
  report.findings = Resolve(candidates);
  for (const RunAnalysis& run : study.runs) report.runs.emplace_back(Summarize(run)).remedies = RemediesFor(study, run);
  for (const Fact<Link>& link : study.machine.Of<Link>()) {
    if (link.basis == Basis::kMeasured) report.links.push_back(link.value);
  }
  std::stable_partition(report.links.begin(), report.links.end(),
                        [](const Link& link) { return link.bits_per_second.has_value(); });
  if (const auto& probes = study.machine.Of<SharedProbe>(); !probes.empty()) {
    report.hosts = ProbedHosts(*probes.back().value).Summaries();
    report.forecast = ForecastOnProbedHosts(study, *probes.back().value);
  }
  if (const Hang* hang = study.FindWatchedHang()) {
    report.places = hang->Places();
    if (hang->is_live) report.stalled_seconds = hang->idle_seconds;
  }
  SetVerdict(study, report);
  TellOfWholeRuns(study, report);
  TellDoubts(study, report);
  NoteUnusedFlags(study, report);
  return report;
}

}  // namespace paceline
