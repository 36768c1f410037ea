#include "checks/registry.h"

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

FindingBuilder Add(const RunAnalysis& run, bool decides, Findings& out) {
  const bool is_deepspeed = run.facts.Value(kOverlapCommunication) == "false";
  return out.Add(&run, decides, "The exchange of gradients waits for backward instead of running beside it.")
      .Fix(is_deepspeed ? "In DeepSpeed's configuration, under zero_optimization, set:"
                        : "Let DDP exchange the gradients, in buckets well below the model's size:",
           {is_deepspeed ? R"("overlap_comm": true)" : "DistributedDataParallel(model, bucket_cap_mb=10)"});
}

// A setting that rules out overlap.
const Fact<Setting>* FindReason(const RunAnalysis& run) {
  if (run.facts.Value(kOverlapCommunication) == "false") return run.facts.Find(kOverlapCommunication);
  const double bucket_bytes = ParseNumber(run.facts.Value(kBucketMegabytes)).value_or(0) * (1 << 20);
  const std::optional<Traffic>& gradients = run.traffic;
  return bucket_bytes > (gradients ? std::max(gradients->gradient_bytes / 2, 26.0 * (1 << 20)) : 200 << 20)
             ? run.facts.Find(kBucketMegabytes)
             : nullptr;
}

void Report(const RunAnalysis& run, const MissedOverlap& missed, const Fact<Setting>* reason, Findings& out) {
  FindingBuilder finding = Add(run, missed.is_certain, out);
  finding
      .Because(fmt::format("The exchange runs for {} with nothing beside it, and would fit behind {}backward.",
                           FormatSeconds(missed.seconds),
                           missed.backward_seconds ? "the " + FormatSeconds(*missed.backward_seconds) + " of " : ""))
      .Costs(missed.lost_share)
      .Cite(run.communication->evidence)
      .Cite(reason);
  if (missed.bucket_megabytes) {
    finding.Fix("Use smaller buckets, in the script or, unless it sets a size, with `paceline run --fix`:",
                {fmt::format("DistributedDataParallel(model, bucket_cap_mb={})", *missed.bucket_megabytes)});
  }
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  const Fact<Setting>* reason = FindReason(run);
  // The advice is for DDP's buckets, unless DeepSpeed's own switch is off.
  if (run.parallelism.SplitsModel() && (reason == nullptr || reason->value.key != kOverlapCommunication)) return;
  if (run.communication && run.communication->missed_overlap) {
    const MissedOverlap& missed = *run.communication->missed_overlap;
    if (missed.lost_share >= kLargeShare && (reason != nullptr || !missed.needs_reason))
      return Report(run, missed, reason, out);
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
