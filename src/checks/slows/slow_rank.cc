#include <algorithm>
#include <functional>

#include "analysis/changes.h"
#include "analysis/recorded.h"
#include "analysis/speed.h"
#include "analysis/traced.h"
#include "base/statistics.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "slow-rank",
    .kind = FindingKind::kSlows,
    .title = "One rank is slower than the rest",
    .detects =
        "One rank's own work takes longer, step after step, or its collectives are short while those of the others are "
        "long.",
    .why =
        "Every step ends with a collective, so all ranks move at the pace of the slowest. The late rank is the one "
        "that does not wait.",
    .fix = "Swap its GPU or its data with another rank's, and see which the delay follows.",
    .not_when = "Ranks differ by jitter only, or its loader is the reason, which is input-bound with that rank.",
};

constexpr double kMinLagShare = 0.1;    // Of the step. Below this, ordinary jitter explains the lag.
constexpr double kMinLagFactor = 1.25;  // Over the other ranks' time for the same work.

constexpr double kMostSteps = 0.8;

struct RankTime {
  int rank;
  double seconds;
  Source source;
};

std::vector<RankTime> TimesOf(const RunAnalysis& run,
                              const std::function<std::optional<double>(const PhaseSeconds&)>& measure) {
  std::vector<RankTime> times;
  for (const RankSteps* timing : run.StepsByRank()) {
    if (const std::optional<double> seconds = measure(timing->typical_seconds))
      times.push_back({timing->scope.rank, *seconds, timing->source});
  }
  return times;
}

FindingBuilder Add(const RunAnalysis& run, const std::vector<int>& late, Findings& out) {
  FindingBuilder finding = out.Add(&run, true, fmt::format("Every step waits for {}.", DescribeRanks(late)));
  for (const int rank : late) finding.Blame(rank);
  return finding.Fix(
      "If the delay follows the device when ranks are reordered, look at its clocks and at who else uses it. If it "
      "stays with the rank, look at its data and at code that only it runs.",
      {"nvidia-smi -q -d PERFORMANCE,CLOCK,PIDS"});
}

// `sign` is 1 where the late rank has the long time, and -1 where it has the short one.
bool Report(const RunAnalysis& run, std::vector<RankTime> times, double sign, double step, std::string_view what,
            Findings& out) {
  if (times.size() < 2) return false;
  std::ranges::sort(times, {}, [&](const RankTime& time) { return sign * time.seconds; });
  const RankTime& usual = times[(times.size() - 1) / 2];
  const double worst_lag = sign * (times.back().seconds - usual.seconds);
  const auto is_late = [&](const RankTime& time) {
    const double lag = sign * (time.seconds - usual.seconds);
    const double factor = sign > 0 ? kMinLagFactor : 2;
    return lag >= kMinLagShare * step && lag >= worst_lag / 2 &&
           std::max(time.seconds, usual.seconds) >= factor * std::min(time.seconds, usual.seconds);
  };
  if (!is_late(times.back())) return false;
  std::vector<int> late;
  for (const RankTime& time : times) {
    if (is_late(time)) late.push_back(time.rank);
  }
  std::ranges::sort(late);
  Add(run, late, out)
      .Because(fmt::format("Rank {} spends {} {}, against {} on the others.{}", times.back().rank,
                           FormatSeconds(times.back().seconds), what, FormatSeconds(usual.seconds),
                           sign > 0 ? "" : " The rank that does not wait is the late one."))
      .Costs(worst_lag / step)
      .Cite(times.back().source)
      .Cite(usual.source);
  return true;
}

std::optional<double> Less(std::optional<double> whole, std::optional<double> part) {
  return whole ? std::optional(*whole - part.value_or(0)) : std::nullopt;
}

// A recording has every rank's own work in every step, so a late rank can be told from ranks that are late in turn.
void CheckRecordings(const RunAnalysis& run, const std::vector<const Fact<Recording>*>& recordings, Findings& out) {
  const Workload workload = WorkloadOf(run);
  if (workload.cycles.empty() || workload.cycles[0].ranks.size() < 2) return;
  const auto own_work = [](const RankCycle& rank) { return rank.work - rank.data; };
  std::vector<std::vector<double>> lags(recordings.size());
  std::vector<double> usual_work;
  for (const Cycle& cycle : workload.cycles) {
    std::vector<double> work;
    for (const RankCycle& rank : cycle.ranks) work.push_back(own_work(rank));
    std::vector<double> sorted = work;
    std::ranges::sort(sorted);
    usual_work.push_back(sorted[(sorted.size() - 1) / 2]);
    for (size_t rank = 0; rank < work.size(); ++rank) lags[rank].push_back(work[rank] - usual_work.back());
  }
  const double usual = Median(usual_work);
  const double least_lag = std::max(kMinLagShare * workload.MeanMeasuredSeconds(), (kMinLagFactor - 1) * usual);
  std::vector<size_t> late;
  std::vector<int> ranks;
  for (size_t rank = 0; rank < lags.size(); ++rank) {
    const auto late_steps = std::ranges::count_if(lags[rank], [&](double lag) { return lag > least_lag / 2; });
    if (Median(lags[rank]) < least_lag ||
        static_cast<double>(late_steps) < kMostSteps * static_cast<double>(usual_work.size()))
      continue;
    late.push_back(rank);
    ranks.push_back(recordings[rank]->scope.rank);
  }
  if (late.empty()) return;

  size_t punctual = 0;
  while (std::ranges::find(late, punctual) != late.end() && punctual + 1 < recordings.size()) ++punctual;
  const std::optional<ReplayedRun> replayed = ReplayedRun::Of(run);
  const auto keep_pace = [&](Workload& changed, Cluster&) {
    for (Cycle& cycle : changed.cycles) {
      for (const size_t rank : late) cycle.ranks[rank] = cycle.ranks[punctual];
    }
  };
  Add(run, ranks, out)
      .Because(fmt::format("Rank {}, on {}, needs {} for its own work in a step, against {} on the others.", ranks[0],
                           recordings[late[0]]->scope.host, FormatSeconds(usual + Median(lags[late[0]])),
                           FormatSeconds(usual)))
      .Costs(replayed ? replayed->GainOf(keep_pace) : Median(lags[late[0]]) / workload.MeanMeasuredSeconds())
      .Cite(recordings[late[0]])
      .Cite(recordings[punctual]);
}

void CheckTraces(const RunAnalysis& run, const TracedRun& traced, Findings& out) {
  std::vector<size_t> late = traced.LateRanks();
  const std::vector<MatchedRanks::Rank>& matched = run.matched->ranks;
  const auto punctual =
      static_cast<size_t>(std::ranges::max_element(matched, {}, &MatchedRanks::Rank::waiting) - matched.begin());
  std::erase_if(late, [&](size_t rank) { return matched[rank].excess_part == Part::kData; });
  if (late.empty()) return;
  std::vector<int> ranks(late.size());
  std::ranges::transform(late, ranks.begin(), [&](size_t rank) { return traced.ranks()[rank].scope.rank; });
  const size_t latest = std::ranges::max(late, {}, [&](size_t rank) { return matched[rank].lateness; });
  const MatchedRanks::Rank& worst = matched[latest];
  std::string summary =
      fmt::format("Rank {} comes {} late to the collectives of a step. It spends {} more than the others {}.",
                  traced.ranks()[latest].scope.rank, FormatSeconds(worst.lateness), FormatSeconds(worst.excess_seconds),
                  Describe(worst.excess_part));
  const TraceChanges changes =
      CompareTraces({{traced.ranks()[punctual].value.get()}}, {{traced.ranks()[latest].value.get()}});
  if (const WorkChange* work = LargestGrowth(changes); work != nullptr && work->Growth() > worst.lateness / 4)
    summary += fmt::format(" The largest part is {}, with {}.", Describe(*work), FormatSeconds(work->Growth()));
  Add(run, ranks, out)
      .Because(summary)
      .Costs(worst.lateness / traced.mean().duration)
      .Cite(traced.CiteCollective(latest))
      .Cite(traced.CiteCollective(punctual));
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (const std::optional<TracedRun> traced = TracedRun::Of(run); traced && run.matched)
    return CheckTraces(run, *traced, out);
  const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run);
  if (!recordings.empty() && recordings[0]->value.total.exchanges > 0) return CheckRecordings(run, recordings, out);
  if (!recordings.empty() && recordings[0]->value.total.calls == 0) return;
  std::vector<RankTime> profiled;
  double step = run.seconds[Phase::kStep].value_or(0);
  for (const ProfileBreakdown& profile : ProfilesOf(run)) {
    if (!profile.communication.largest || profile.rank < 0 || profile.is_trace) continue;
    profiled.push_back(
        {profile.rank, profile.communication.seconds + profile.data.seconds, *profile.communication.largest});
    step = std::max(step, profile.step_seconds);
  }
  if (step == 0) {
    for (const Phase phase : {Phase::kData, Phase::kForward, Phase::kBackward, Phase::kCompute, Phase::kCommunication})
      step += run.seconds[phase].value_or(0);
  }
  if (step == 0) return;
  const auto phase = [&](Phase which) {
    return TimesOf(run, [=](const PhaseSeconds& seconds) { return seconds[which]; });
  };
  // Waiting for data also shortens a rank's wait for the others, so the two are taken together.
  const auto waits = TimesOf(run, [](const PhaseSeconds& seconds) {
    return Less(seconds[Phase::kCommunication], -seconds[Phase::kData].value_or(0));
  });
  // Under DDP, backward includes the wait for the other ranks, unless that is timed apart.
  const auto backward = TimesOf(run, [](const PhaseSeconds& seconds) {
    return Less(seconds[Phase::kBackward], -seconds[Phase::kData].value_or(0));
  });
  const bool has_only_steps =
      !run.seconds[Phase::kForward] && !run.seconds[Phase::kCompute] && !run.seconds[Phase::kData] && waits.empty();

  Report(run, phase(Phase::kForward), 1, step, "in forward", out) ||
      Report(run, phase(Phase::kCompute), 1, step, "computing", out) ||
      Report(run, phase(Phase::kOptimizer), 1, step, "in the optimizer", out) ||
      Report(run, waits, -1, step, "waiting", out) || Report(run, profiled, -1, step, "in collectives", out) ||
      (waits.empty() && Report(run, backward, -1, step, "in backward, where ranks wait for each other", out)) ||
      (has_only_steps && Report(run, phase(Phase::kStep), 1, step, "on a step", out));
}

}  // namespace

Check SlowRankCheck() {
  return {.explanation = kExplanation,
          .explains = {"slow-network", "slow-gpu-link", "poor-overlap"},
          .check_run = CheckRun};
}

}  // namespace paceline
