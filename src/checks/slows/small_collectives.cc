
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "small-collectives",
    .kind = FindingKind::kSlows,
    .title = "Hundreds of small collectives in each step",
    .detects = "A step makes a hundred or more collectives, most of them small.",
    .why =
        "Each costs a fixed latency, from tens of microseconds in a host to a millisecond across Ethernet, whatever "
        "its size. A faster link does not help.",
    .fix =
        "Let DDP bucket the gradients instead of reducing each parameter, keep bucket_cap_mb at 25, and stack metrics "
        "into one tensor.",
    .not_when = "The collectives are few or large, or take little of the step.",
};

constexpr double kManyCalls = 100;
constexpr double kShortCallSeconds = 3e-3;
constexpr double kLargeShare = 0.15;
constexpr double kLeastCallSeconds = 100e-6;  // With launch and wait, across hosts.

FindingBuilder Add(const RunAnalysis& run, bool decides, Findings& out) {
  FindingBuilder finding = out.Add(&run, decides, "The job loses its time to hundreds of small collectives.");
  if (run.parallelism.strategy == Strategy::kSharded) {
    return finding.Fix(
        "Shard in larger units: in FSDP, wrap whole blocks of the model; in DeepSpeed, raise the bucket sizes of "
        "zero_optimization.");
  }
  return finding.Cite(run.facts.Find(kBucketMegabytes))
      .Fix("Let DDP bucket the gradients, with bucket_cap_mb at 25, and reduce metrics together:",
           {"torch.distributed.all_reduce(torch.stack(values))"});
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  // A split model makes a collective for each layer by design.
  if (run.parallelism.strategy == Strategy::kModelParallel) return;
  for (const RankCosts& costs : run.costs) {
    const Cost& part = costs.collectives;
    const double share = part.seconds / costs.step_seconds;
    if (part.calls < kManyCalls || part.seconds / part.calls > kShortCallSeconds || share < kLargeShare) continue;
    Add(run, true, out)
        .Because(fmt::format("{:.0f} collectives of {} each take {} of the {} step.", part.calls,
                             FormatSeconds(part.seconds / part.calls), FormatSeconds(part.seconds),
                             FormatSeconds(costs.step_seconds)))
        .Costs(share)
        .Cite(part.source)
        .Cite(costs.step);
    return;
  }
  for (const RankSteps& timing : run.series) {
    if (!timing.collectives_per_step || timing.collectives_per_step->small_calls < kManyCalls) continue;
    const double calls = timing.collectives_per_step->small_calls;
    const std::optional<Contrast>& loss = run.scaling_loss;
    const bool may_matter =
        loss ? loss->lost_share > kLargeShare
             : !run.seconds[Phase::kStep] || calls * kLeastCallSeconds > kLargeShare / 10 * *run.seconds[Phase::kStep];
    if (!may_matter) continue;
    Add(run, loss.has_value(), out)
        .Because(fmt::format("A step makes {:.0f} collectives, and {:.0f} of them carry less than 256 kB.",
                             timing.collectives_per_step->calls, calls))
        .Costs(loss ? std::optional(loss->lost_share) : std::nullopt)
        .Cite(run.first_collective_call)
        .Cite(timing.source);
    return;
  }
}

}  // namespace

Check SmallCollectivesCheck() {
  return {
      .explanation = kExplanation, .explains = {"poor-overlap", "slow-gpu-link", "gpu-starved"}, .check_run = CheckRun};
}

}  // namespace paceline
