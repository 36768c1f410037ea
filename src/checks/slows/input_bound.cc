#include <algorithm>

#include "analysis/recorded.h"
#include "analysis/speed.h"
#include "analysis/traced.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "input-bound",
    .kind = FindingKind::kSlows,
    .title = "The job waits for its data",
    .detects = "The mean wait for data, after warm-up, is a quarter of the step or more, on all ranks or on some.",
    .why =
        "The GPU idles while workers read and decode, and when one rank's loader is late all ranks wait. More GPUs on "
        "the same CPUs and disk make it worse.",
    .fix =
        "Add loader workers up to the CPUs that each rank has, move the data to a local SSD, and decode or resize it "
        "ahead of time.",
    .not_when = "There is only a warning about workers, or only the first steps wait.",
};

constexpr double kLargeShare = 0.25;

struct Wait {
  int rank;
  double seconds;
  double step_seconds;
  std::optional<Source> source;

  double share() const { return seconds / step_seconds; }
};

std::vector<Wait> WaitsOf(const RunAnalysis& run) {
  std::vector<Wait> waits;
  // A trace tells a wait that idles the GPU from one during which it still has work.
  if (const std::optional<TracedRun> traced = TracedRun::Of(run);
      traced && traced->mean().in_loader > 0 && traced->first().has_steps) {
    for (const Fact<SharedTrace>& rank : traced->ranks()) {
      const StepTimes<double>& mean = rank.value->mean;
      waits.push_back(
          {rank.scope.rank, mean[Part::kData], mean.duration,
           Source{rank.source.file, 0, fmt::format("DataLoader: {} a step", FormatSeconds(mean.in_loader))}});
    }
    return waits;
  }
  const std::optional<double> step = run.seconds[Phase::kStep];
  for (const RankSteps* timing : run.StepsByRank()) {
    if (timing->seconds[Phase::kData] && step)
      waits.push_back({timing->scope.rank, *timing->seconds[Phase::kData], *step, timing->source});
  }
  if (waits.empty() && run.seconds[Phase::kData] && step)
    waits.push_back({-1, *run.seconds[Phase::kData], *step, run.timing_source});
  if (!waits.empty()) return waits;
  for (const ProfileBreakdown& profile : ProfilesOf(run)) {
    if (profile.data.largest)
      waits.push_back({profile.rank, profile.data.seconds, profile.step_seconds, *profile.data.largest});
  }
  const auto* of_epoch = run.facts.Find(Measure::kEpochDataSeconds);
  if (of_epoch != nullptr && run.epoch_seconds)
    waits.push_back({-1, of_epoch->value.value, *run.epoch_seconds, of_epoch->source});
  return waits;
}

void RemoveDataWait(Workload& workload, Cluster& /*cluster*/) {
  for (Cycle& cycle : workload.cycles) {
    for (RankCycle& rank : cycle.ranks) {
      rank.work -= rank.data;
      for (double& ready : rank.ready) ready -= rank.data;
    }
  }
}

// A shorter wait counts too, where it is what makes a rank late or a run slower than before.
bool IsTheDifference(const Study& study, const RunAnalysis& run) {
  const TraceChanges* slowdown = SlowdownOf(study, run);
  if (slowdown != nullptr && slowdown->Growth(Part::kData, Part::kData) > slowdown->Slowdown() / 2) return true;
  const auto is_late_by_data = [](const MatchedRanks::Rank& rank) {
    return rank.lateness > 0 && rank.excess_part == Part::kData;
  };
  return run.matched && std::ranges::any_of(run.matched->ranks, is_late_by_data);
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  const std::vector<Wait> waits = WaitsOf(run);
  const auto worst = std::ranges::max_element(waits, {}, &Wait::share);
  if (worst == waits.end() || (worst->share() < kLargeShare && !IsTheDifference(study, run))) {
    if (const auto* warning = run.facts.Find(EventKind::kFewWorkersWarning)) {
      const std::string& loader = warning->value.subject;
      out.AddHarmless(&run, loader.starts_with("val") || loader.starts_with("test")
                                ? "The warning about workers is not about the training loader."
                                : "The warning about workers reflects a setting; it measures no wait.")
          .Cite(warning);
    }
    return;
  }
  std::vector<int> starved;
  for (const Wait& wait : waits) {
    if (wait.share() >= worst->share() / 2) starved.push_back(wait.rank);
  }
  if (starved.size() == waits.size()) starved.clear();
  const std::optional<ReplayedRun> replayed = ReplayedRun::Of(run);
  const std::optional<double> workers = run.facts.Value(Measure::kWorkers);
  FindingBuilder finding =
      out.Add(&run, true,
              starved.empty() ? "The job spends its time waiting for data."
                              : fmt::format("Every step waits for the data loader of {}.", DescribeRanks(starved)));
  for (const int rank : starved) finding.Blame(rank);
  finding
      .Because(fmt::format("On average, {} of every {} go to waiting for the next batch{}.",
                           FormatSeconds(worst->seconds), FormatSeconds(worst->step_seconds),
                           workers ? ", with " + Plural(*workers, "worker") : ""))
      .Costs(replayed ? replayed->GainOf(RemoveDataWait) : worst->share())
      .Cite(worst->source)
      .Cite(run.facts.Find(Measure::kWorkers))
      .Fix(
          "If CPUs are idle, raise num_workers and set persistent_workers=True. If they are busy, decode or resize the "
          "data ahead of time. If the disk is busy, copy the data to a local SSD. This shows which:",
          {"vmstat 2 5"});
}

}  // namespace

Check InputBoundCheck() {
  return {.explanation = kExplanation,
          .explains = {"slow-rank", "gpu-starved", "slow-network", "slow-gpu-link", "poor-overlap"},
          .check_run = CheckRun};
}

}  // namespace paceline
