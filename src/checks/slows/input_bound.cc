#include <algorithm>

#include "checks/registry.h"
#include "checks/remedies/remedies.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "input-bound",
    .kind = FindingKind::kSlows,
    .title = "The job waits for its data",
    .detects =
        "The mean wait for data, after warm-up, is a quarter of the step or more, on all ranks or on some. Where a "
        "trace shows the GPU idling for it, 15% is enough if no other wait is longer.",
    .why =
        "The GPU idles while workers read and decode, and all ranks wait for the slowest loader. More GPUs on "
        "the same CPUs and disk make it worse.",
    .fix =
        "Add loader workers up to the CPUs that each rank has, move the data to a local SSD, and decode or resize it "
        "ahead of time.",
    .not_when = "There is only a warning about workers, or only the first steps wait.",
};

constexpr double kLargeShare = 0.25;  // A timer's wait may overlap the GPU's work, so part of it costs nothing.
constexpr double kStarvingShare = 0.15;

// A trace leaves out the part of the wait in which the GPU still has work.
bool StarvesGpu(const RunAnalysis& run, const DataWait& worst) {
  const std::vector<const Trace*> traces = run.Traces();
  return worst.share() >= kStarvingShare && std::ranges::any_of(traces, [](const Trace* trace) {
           const StepTimes& step = trace->mean;
           return trace->gpu && trace->has_steps && step[Part::kData] >= kStarvingShare * step.duration &&
                  step[Part::kData] > std::max(step.Idle(), step[Part::kCommunication]);
         });
}

// A shorter wait counts too, where it is what makes a rank a straggler or a run slower than before.
bool IsTheDifference(const RunAnalysis& run) {
  if (run.stragglers && run.stragglers->waits_for_data) return true;
  return run.slowdown != nullptr && run.slowdown->Growth(Part::kData, Part::kData) > run.slowdown->Slowdown() / 2;
}

// A few long waits are stalls, and more workers would not end them.
bool IsOfStalls(const RunAnalysis& run, const DataWait& worst) {
  if (!run.episodes) return false;
  const Recurrence& stalls = run.episodes->Of(EpisodeKind::kStall);
  return stalls.is_in_data && worst.share() - stalls.share < kStarvingShare;
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const std::vector<DataWait>& waits = run.data_waits;
  const auto worst = std::ranges::max_element(waits, {}, &DataWait::share);
  if (worst == waits.end() || (worst->share() < kLargeShare && !IsTheDifference(run) && !StarvesGpu(run, *worst))) {
    if (const auto* warning = run.facts.Find(EventKind::kFewWorkersWarning)) {
      const std::string& loader = warning->value.subject;
      out.AddHarmless(&run, loader.starts_with("val") || loader.starts_with("test")
                                ? "The warning about workers is not about the training loader."
                                : "The warning about workers reflects a setting; it measures no wait.")
          .Cite(warning);
    }
    return;
  }
  if (IsOfStalls(run, *worst)) return;
  std::vector<int> starved;
  for (const DataWait& wait : waits) {
    if (wait.share() >= worst->share() / 2) starved.push_back(wait.rank);
  }
  if (starved.size() == waits.size()) starved.clear();
  const std::optional<double> workers = run.facts.Value(Measure::kWorkers);
  FindingBuilder finding =
      out.Add(&run, true,
              starved.empty() ? "The job spends its time waiting for data."
                              : fmt::format("Every step waits for the data loader of {}.", DescribeRanks(starved)));
  finding.Blame(starved);
  finding
      .Because(fmt::format("On average, {} of every {} go to waiting for the next batch{}.",
                           FormatSeconds(worst->seconds), FormatSeconds(worst->step_seconds),
                           workers ? ", with " + Plural(*workers, "worker") : ""))
      .Costs(run.GainOf(Change::kNoDataWait).value_or(worst->share()))
      .Cite(worst->source)
      .Cite(run.facts.Find(Measure::kWorkers))
      .Fix(RemedyForWait(run, *worst).advice);
}

}  // namespace

Check InputBoundCheck() {
  return {.explanation = kExplanation,
          .explains = {"slow-rank", "gpu-starved", "slow-network", "sharded-across-hosts", "slow-gpu-link",
                       "poor-overlap", "pipeline-bubble"},
          .check_run = CheckRun};
}

}  // namespace paceline
