#include <algorithm>

#include "analysis/recorded.h"
#include "analysis/speed.h"
#include "analysis/traced.h"
#include "base/statistics.h"
#include "checks/registry.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "accumulation-sync",
    .kind = FindingKind::kSlows,
    .title = "Gradients are exchanged on every micro-batch",
    .detects =
        "With gradient accumulation, collectives still run for each micro-batch, or a micro-batch costs as much as it "
        "does without accumulation.",
    .why =
        "DDP exchanges in every backward unless told otherwise, though only the last one before the optimizer step is "
        "needed.",
    .fix =
        "Run all but the last micro-batch under model.no_sync(), or under accelerator.accumulate(model). The result is "
        "the same.",
    .not_when = "The exchange happens once for each update.",
};

constexpr double kSameCostTolerance = 0.1;
constexpr double kLeastGradientBytes = 1 << 20;  // Less is a metric, not a gradient.

FindingBuilder Add(const Study& study, const RunAnalysis& run, double micro_batches, Findings& out) {
  const std::optional<Contrast> loss = ScalingLoss(study, run);
  return out.Add(&run, true, "The job exchanges its gradients on every micro-batch, not once for each update.")
      .Costs(loss ? std::optional(loss->lost_share * (1 - 1 / micro_batches)) : std::nullopt)
      .Cite(run.facts.Find(Measure::kAccumulation))
      .Fix(
          "Put forward and backward under this, or under `with accelerator.accumulate(model):`. The result is the "
          "same.",
          {"with contextlib.nullcontext() if is_last_micro_batch else model.no_sync():"});
}

bool CheckCalls(const Study& study, const RunAnalysis& run, Findings& out) {
  const std::optional<double> parameters = run.facts.Value(Measure::kParameters);
  for (const RankSteps& timing : run.series) {
    const double micro_batches =
        run.facts.Value(Measure::kAccumulation).value_or(timing.micro_batches_per_update.value_or(1));
    if (!timing.collectives_per_step || micro_batches < 1.5) continue;
    const double bytes = timing.collectives_per_step->reduced_bytes;
    const bool between_updates = timing.bytes_reduced_between_updates > kLeastGradientBytes;
    const bool whole_multiple =
        parameters && Near(bytes, micro_batches * *parameters * kGradientBytesPerParameter, kSameCostTolerance);
    if (!between_updates && !whole_multiple) return true;
    Add(study, run, micro_batches, out)
        .Because(fmt::format("An update has {:.0f} micro-batches, and {} are all-reduced in each. Once would do.",
                             micro_batches, FormatBytes(between_updates ? bytes : bytes / micro_batches)))
        .Cite(run.first_collective_call)
        .Cite(timing.source);
    return true;
  }
  return false;
}

// If exchanging is what makes a run slow, accumulating must make its micro-batches cheaper.
void CheckTimes(const Study& study, const RunAnalysis& run, Findings& out) {
  const double micro_batches = run.facts.Value(Measure::kAccumulation).value_or(1);
  const auto control = ControlledLoss(
      study, run, [](const RunAnalysis& other) { return other.facts.Value(Measure::kAccumulation) == 1; });
  if (micro_batches < 2 || !control) return;
  const RunAnalysis& plain = *control->reference;
  const std::optional<Contrast> loss = ScalingLoss(study, plain);
  if (!loss || 1 - loss->lost_share > kPoorEfficiency) return;
  const bool counts_micro_batches = Near(control->speedup.ratio, 1, kSameCostTolerance);
  const bool counts_updates =
      run.seconds[Phase::kStep] && plain.seconds[Phase::kStep] &&
      Near(*run.seconds[Phase::kStep], micro_batches * *plain.seconds[Phase::kStep], kSameCostTolerance);
  if (!counts_micro_batches && !counts_updates) return;
  Add(study, run, micro_batches, out)
      .Because(fmt::format("Without accumulation, {} of the step is lost to the exchange. With {:.0f} micro-batches, "
                           "each still costs as much.",
                           FormatPercent(loss->lost_share), micro_batches))
      .AlsoIn(plain)
      .Cite(run.timing_source)
      .Cite(plain.timing_source)
      .Cite(loss->reference->timing_source);
}

void CheckRecording(const Study& study, const RunAnalysis& run, const Fact<Recording>& recording, Findings& out) {
  const StepRecord& total = recording.value.total;
  // Several optimizers that each exchange once are no accumulation.
  const double exchanges = total.exchanges / std::max(1.0, total.updates);
  if (exchanges < 1.5 || recording.value.group_size < 2) return;
  const std::optional<ReplayedRun> replayed = ReplayedRun::Of(run);
  const auto exchange_once = [](Workload& workload, Cluster&) {
    for (Cycle& cycle : workload.cycles) cycle.exchanges = 1;
  };
  const double gain = replayed ? replayed->GainOf(exchange_once) : total.exposed / total.wall * (1 - 1 / exchanges);
  if (gain < kSmallestRealSlowdown) {
    out.AddHarmless(&run, "Gradients are exchanged on every micro-batch, but here that costs next to nothing.")
        .Cite(&recording);
    return;
  }
  Add(study, run, exchanges, out)
      .Because(
          fmt::format("DDP exchanges the gradients {:.0f} times for each update, and waits {} for that. Once would do.",
                      exchanges, FormatSeconds(total.exposed / total.updates)))
      .Costs(gain)
      .Cite(&recording);
}

void CheckTraces(const Study& study, const RunAnalysis& run, const TracedRun& traced, Findings& out) {
  const double exchanges = traced.first().exchanges / traced.first().updates;
  const double gain = traced.LeastExposed() / traced.mean().duration * (1 - 1 / exchanges);
  if (exchanges < 1.75 || gain < kSmallestRealSlowdown) return;
  Add(study, run, exchanges, out)
      .Because(fmt::format("DDP exchanges the gradients {:.0f} times for each update. Once would do.", exchanges))
      .Costs(gain)
      .Cite(traced.CiteCollective(0));
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (const std::optional<TracedRun> traced = TracedRun::Of(run); traced && traced->first().updates > 0)
    return CheckTraces(study, run, *traced, out);
  if (const auto recordings = RecordingsOf(run); !recordings.empty())
    return CheckRecording(study, run, *recordings[0], out);
  if (run.world_size != 1 && !CheckCalls(study, run, out)) CheckTimes(study, run, out);
}

}  // namespace

Check AccumulationSyncCheck() {
  return {.explanation = kExplanation,
          .explains = {"slow-network", "slow-gpu-link", "poor-overlap"},
          .check_run = CheckRun};
}

}  // namespace paceline
