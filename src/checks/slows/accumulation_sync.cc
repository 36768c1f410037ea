#include <algorithm>

#include "base/statistics.h"
#include "checks/registry.h"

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
constexpr double kSeveralExchanges = 1.75;       // A skipped update, as under GradScaler, gives a little more than one.
constexpr double kLeastGradientBytes = 1 << 20;  // Less is a metric, not a gradient.

FindingBuilder Add(const RunAnalysis& run, double micro_batches, Findings& out) {
  const std::optional<Contrast>& loss = run.scaling_loss;
  return out.Add(&run, true, "The job exchanges its gradients on every micro-batch, not once for each update.")
      .Costs(loss ? std::optional(loss->lost_share * (1 - 1 / micro_batches)) : std::nullopt)
      .Cite(run.facts.Find(Measure::kAccumulation))
      .Fix(
          "Put forward and backward under this, or under `with accelerator.accumulate(model):`. The result is the "
          "same.",
          {"with contextlib.nullcontext() if is_last_micro_batch else model.no_sync():"});
}

bool CheckCalls(const RunAnalysis& run, Findings& out) {
  const std::optional<double> parameters = run.facts.Value(Measure::kParameters);
  for (const RankSteps& timing : run.series) {
    const double micro_batches =
        run.facts.Value(Measure::kAccumulation).value_or(timing.micro_batches_per_update.value_or(1));
    if (!timing.collectives_per_step || micro_batches < 1.5) continue;
    const double bytes = timing.collectives_per_step->reduced_bytes;
    const bool between_updates = timing.bytes_reduced_between_updates > kLeastGradientBytes;
    const bool whole_multiple = parameters && Near(timing.collectives_per_step->reduced_values,
                                                   micro_batches * *parameters, kSameCostTolerance);
    if (!between_updates && !whole_multiple) return true;
    Add(run, micro_batches, out)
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
  const std::optional<Contrast>& loss = plain.scaling_loss;
  if (!loss || 1 - loss->lost_share > kPoorEfficiency) return;
  const bool counts_micro_batches = Near(control->speedup.ratio, 1, kSameCostTolerance);
  const bool counts_updates =
      run.seconds[Phase::kStep] && plain.seconds[Phase::kStep] &&
      Near(*run.seconds[Phase::kStep], micro_batches * *plain.seconds[Phase::kStep], kSameCostTolerance);
  if (!counts_micro_batches && !counts_updates) return;
  Add(run, micro_batches, out)
      .Because(fmt::format("Without accumulation, {} of the step is lost to the exchange. With {:.0f} micro-batches, "
                           "each still costs as much.",
                           FormatPercent(loss->lost_share), micro_batches))
      .AlsoIn(plain)
      .Cite(run.timing_source)
      .Cite(plain.timing_source)
      .Cite(loss->reference->timing_source);
}

void CheckCounts(const RunAnalysis& run, const Exchanges& exchanges, Findings& out) {
  if (exchanges.per_update < kSeveralExchanges) return;
  if (exchanges.lost_share < kSmallestRealSlowdown) {
    out.AddHarmless(&run, "Gradients are exchanged on every micro-batch, but here that costs next to nothing.")
        .Cite(exchanges.source);
    return;
  }
  Add(run, exchanges.per_update, out)
      .Because(
          fmt::format("DDP exchanges the gradients {:.0f} times for each update. Once would do.", exchanges.per_update))
      .Costs(exchanges.lost_share)
      .Cite(exchanges.source);
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (run.exchanges) return CheckCounts(run, *run.exchanges, out);
  if (run.world_size != 1 && !run.parallelism.SplitsModel() && !CheckCalls(run, out)) CheckTimes(study, run, out);
}

}  // namespace

Check AccumulationSyncCheck() {
  return {.explanation = kExplanation,
          .explains = {"slow-network", "slow-gpu-link", "poor-overlap"},
          .check_run = CheckRun};
}

}  // namespace paceline
