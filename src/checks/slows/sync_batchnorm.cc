
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "sync-batchnorm",
    .kind = FindingKind::kSlows,
    .title = "SyncBatchNorm synchronizes every layer",
    .detects =
        "SyncBatchNorm is on, and a run without it is faster, scaling is poor, or its collectives fill the profile.",
    .why =
        "Each layer adds a blocking all-gather and a host sync in forward and an all-reduce in backward: about a "
        "hundred waits a step for a ResNet-50.",
    .fix = "Use plain BatchNorm where each GPU has a batch of 16 or more, or GroupNorm. Either changes the numerics.",
    .not_when = "Nothing shows that it costs time.",
};

constexpr double kLargeShare = 0.12;

FindingBuilder Add(const RunAnalysis& run, bool decides, Findings& out) {
  return out
      .Add(&run, decides,
           decides ? "SyncBatchNorm slows the job." : "SyncBatchNorm is the likely reason that the job scales poorly.")
      .Cite(run.facts.FindOn(kSyncBatchNorm))
      .Fix(
          "With 16 or more samples on each GPU, plain BatchNorm usually trains as well: leave out "
          "convert_sync_batchnorm. This changes the numerics.");
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  for (const RankCosts& costs : run.costs) {
    const double share = costs.sync_batch_norm.seconds / costs.step_seconds;
    if (share < kLargeShare) continue;
    Add(run, true, out)
        .Because(fmt::format("Its {:.0f} calls take {} of each {} step.", costs.sync_batch_norm.calls,
                             FormatSeconds(costs.sync_batch_norm.seconds), FormatSeconds(costs.step_seconds)))
        .Costs(share)
        .Cite(costs.sync_batch_norm.source)
        .Cite(costs.collectives.source);
    return;
  }
  if (run.facts.FindOn(kSyncBatchNorm) == nullptr || run.world_size == 1) return;
  const auto control = ControlledLoss(
      study, run, [](const RunAnalysis& other) { return other.facts.FindOn(kSyncBatchNorm) == nullptr; });
  const std::optional<Contrast> loss = control ? control : run.scaling_loss;
  if (!loss || loss->lost_share < (control ? kSmallestRealSlowdown : 1 - kPoorEfficiency)) return;
  Add(run, control.has_value(), out)
      .Because(fmt::format("The job takes {} with it, against {} {}.", DescribePace(run),
                           DescribePace(*loss->reference),
                           control ? "without" : "on " + DescribeSize(*loss->reference)))
      .Costs(control ? std::optional(loss->lost_share) : std::nullopt)
      .Cite(run.timing_source)
      .Cite(loss->reference->timing_source);
}

}  // namespace

Check SyncBatchnormCheck() {
  return {.explanation = kExplanation,
          .explains = {"small-collectives", "host-sync", "gpu-starved", "poor-overlap", "slow-gpu-link"},
          .check_run = CheckRun};
}

}  // namespace paceline
