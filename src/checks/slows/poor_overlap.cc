#include "analysis/recorded.h"
#include "analysis/speed.h"
#include "analysis/traced.h"
#include "base/statistics.h"
#include "checks/registry.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "poor-overlap",
    .kind = FindingKind::kSlows,
    .title = "The exchange starts only after backward",
    .detects = "Communication is short enough to hide behind backward, but the step is the sum of the two.",
    .why =
        "DDP sends each bucket as soon as it is ready. One huge bucket, or an all-reduce written after backward(), "
        "leaves the link idle and then the GPU.",
    .fix = "Use DDP with buckets well below the model's size, or overlap_comm in DeepSpeed.",
    .not_when = "Communication is longer than backward, so that it could not be hidden.",
};

constexpr double kLargeShare = 0.15;
constexpr double kAddsUpTolerance = 0.1;
constexpr double kBackwardShareOfCompute = 2.0 / 3;

FindingBuilder Add(const RunAnalysis& run, bool decides, Findings& out) {
  return out.Add(&run, decides, "The exchange of gradients waits for backward instead of running beside it.")
      .Fix("Let DDP exchange the gradients, in buckets well below the model's size. In DeepSpeed, set overlap_comm.",
           {"DistributedDataParallel(model, bucket_cap_mb=10)"});
}

// A setting that rules out overlap.
const Fact<Setting>* FindReason(const RunAnalysis& run) {
  if (run.facts.Value(kOverlapCommunication) == "false") return run.facts.Find(kOverlapCommunication);
  const double bucket_bytes = ParseNumber(run.facts.Value(kBucketMegabytes)).value_or(0) * (1 << 20);
  const std::optional<GradientSize> gradients = GradientsOf(run);
  return bucket_bytes > (gradients ? std::max(gradients->bytes / 2, 26.0 * (1 << 20)) : 200 << 20)
             ? run.facts.Find(kBucketMegabytes)
             : nullptr;
}

// Smaller buckets help a link that backward could hide. A slower one is the network's finding, which offers them too.
void CheckReplay(const RunAnalysis& run, const ReplayedRun& replayed, Findings& out) {
  const double gain = replayed.GainOfSmallBuckets();
  if (gain < kLargeShare || gain < 0.75 * replayed.GainOfInstantLink()) return;
  Add(run, true, out)
      .Because(fmt::format(
          "Most of the {} of gradients leave in the last bucket, after backward, behind which they would fit.",
          FormatBytes(replayed.workload().GradientBytes())))
      .Costs(gain)
      .Cite(run.facts.Find(kBucketMegabytes))
      .Cite(run.timing_source)
      .Fix("Use smaller buckets, in the script or, unless it sets a size, with `paceline run --fix`:",
           {fmt::format("DistributedDataParallel(model, bucket_cap_mb={})", replayed.SmallBucketMegabytes())});
}

void CheckTraces(const RunAnalysis& run, const TracedRun& traced, Findings& out) {
  const double share = traced.LeastExposed() / traced.mean().duration;
  if (share < kLargeShare || !traced.CouldOverlap()) return;
  Add(run, traced.whole() != nullptr, out)
      .Because(fmt::format("Collectives run for {} with nothing beside them. They would fit behind the {} of backward.",
                           FormatSeconds(traced.LeastExposed()), FormatSeconds(traced.mean()[Part::kBackward])))
      .Costs(share)
      .Cite(traced.CiteCollective(0))
      .Cite(run.timing_source);
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (const std::optional<TracedRun> traced = TracedRun::Of(run)) return CheckTraces(run, *traced, out);
  if (const std::optional<ReplayedRun> replayed = ReplayedRun::Of(run)) return CheckReplay(run, *replayed, out);
  if (const auto recordings = RecordingsOf(run); !recordings.empty()) {
    // Without DDP, an all-reduce of the gradients written after backward is the one thing that is sure not to overlap.
    const StepRecord& total = recordings[0]->value.total;
    if (total.exchanges > 0 || !recordings[0]->value.sharding.empty() ||
        total.bytes / total.count < run.facts.Value(Measure::kParameters).value_or(0))
      return;
  }
  const Fact<Setting>* reason = FindReason(run);
  const PhaseSeconds& seconds = run.seconds;
  if (seconds[Phase::kStep] && seconds[Phase::kCommunication] && seconds[Phase::kBackward]) {
    // The rank that waits least shows the exchange itself.
    double exchange = *seconds[Phase::kCommunication];
    for (const RankSteps* rank : run.StepsByRank())
      exchange = std::min(exchange, rank->seconds[Phase::kCommunication].value_or(exchange));
    double sum = 0;
    for (const Phase phase :
         {Phase::kData, Phase::kForward, Phase::kBackward, Phase::kCommunication, Phase::kOptimizer})
      sum += seconds[phase].value_or(0);
    if (exchange < kLargeShare * *seconds[Phase::kStep] || exchange > *seconds[Phase::kBackward] ||
        sum > (1 + kAddsUpTolerance) * *seconds[Phase::kStep])
      return;
    Add(run, true, out)
        .Because(fmt::format("The exchange takes {} after a backward of {}, behind which it would fit.",
                             FormatSeconds(exchange), FormatSeconds(*seconds[Phase::kBackward])))
        .Costs(exchange / *seconds[Phase::kStep])
        .Cite(run.timing_source)
        .Cite(reason);
    return;
  }
  for (const ProfileBreakdown& profile : ProfilesOf(run)) {
    const ProfilePart& exchange = profile.communication;
    const double compute = profile.device_seconds.value_or(0) - exchange.seconds;
    // Kernels that overlapped would add up to more than the step. One call a step cannot overlap at all.
    if (exchange.seconds < kLargeShare * profile.step_seconds || exchange.seconds > kBackwardShareOfCompute * compute ||
        !Near(compute + exchange.seconds, profile.step_seconds, kAddsUpTolerance) ||
        (reason == nullptr && exchange.calls > 1.5)) {
      continue;
    }
    Add(run, true, out)
        .Because(fmt::format("Compute ({}) and the exchange ({}) add up to the whole {} step.", FormatSeconds(compute),
                             FormatSeconds(exchange.seconds), FormatSeconds(profile.step_seconds)))
        .Costs(exchange.seconds / profile.step_seconds)
        .Cite(exchange.largest)
        .Cite(profile.whole)
        .Cite(reason);
    return;
  }
  const auto control = reason == nullptr ? std::nullopt : ControlledLoss(study, run, [](const RunAnalysis& other) {
    return FindReason(other) == nullptr;
  });
  if (!control || control->lost_share < kSmallestRealSlowdown) return;
  Add(run, true, out)
      .Because(fmt::format("With {}={} the job takes {}, against {} without.", reason->value.key, reason->value.value,
                           DescribePace(run), DescribePace(*control->reference)))
      .Costs(control->lost_share)
      .Cite(reason)
      .Cite(run.timing_source)
      .Cite(control->reference->timing_source);
}

}  // namespace

Check PoorOverlapCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
