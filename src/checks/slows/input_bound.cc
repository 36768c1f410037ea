#include <algorithm>

#include "checks/registry.h"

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

Advice AdviceFor(const RunAnalysis& run, const DataWait& wait) {
  constexpr double kMostlyShare = 0.7;
  constexpr double kIdleCpus = 0.4;
  constexpr double kMostWorkers = 16;
  const std::optional<double> workers = run.facts.Value(Measure::kWorkers);
  if (workers > 0 && wait.first_batch_seconds >= kMostlyShare * wait.seconds) {
    return {fmt::format(
        "{} of the wait is for each epoch's first batch. {}", FormatPercent(wait.first_batch_seconds / wait.seconds),
        run.facts.FindOn("persistent_workers") == nullptr
            ? "Set persistent_workers=True, so that the workers do not start anew."
            : "The workers already persist, so make epochs longer, as by repeating the data set in one.")};
  }
  if (!workers || !wait.idle_cpus) {
    return {
        "If CPUs are idle, raise num_workers and set persistent_workers=True. If they are busy, decode or resize the "
        "data ahead of time. If the disk is busy, copy the data to a local SSD. This shows which:",
        {"vmstat 2 5"}};
  }
  if (*wait.idle_cpus < kIdleCpus)
    return {
        "The rank's CPUs are all busy, so more workers cannot help. Decode or resize the data ahead of time, augment "
        "on the GPU, or give the job more CPUs."};
  // Workers that never rest make a batch in each step between them. With none, the wait is the whole of the work.
  const double batch_seconds = *workers > 0 ? *workers * wait.step_seconds : wait.seconds;
  const double enough =
      std::ceil(batch_seconds / std::max(wait.step_seconds - wait.seconds, batch_seconds / kMostWorkers));
  return {
      fmt::format("On average {:.1f} of the rank's CPUs are idle, so set num_workers={:.0f}. If that gains little, the "
                  "disk is the limit: copy the data to a local SSD.",
                  *wait.idle_cpus, std::max({enough, *workers + 1, 2.0}))};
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
      .Fix(AdviceFor(run, *worst));
}

}  // namespace

Check InputBoundCheck() {
  return {.explanation = kExplanation,
          .explains = {"slow-rank", "gpu-starved", "slow-network", "sharded-across-hosts", "slow-gpu-link",
                       "poor-overlap", "pipeline-bubble"},
          .check_run = CheckRun};
}

}  // namespace paceline
