#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "debug-mode-on",
    .kind = FindingKind::kSlows,
    .title = "A debugging aid is still on",
    .detects = "Anomaly detection, CUDA_LAUNCH_BLOCKING=1 or TORCH_DISTRIBUTED_DEBUG=DETAIL in a job that trains.",
    .why =
        "Anomaly detection records a stack for every operation and checks every gradient. Launch blocking waits for "
        "every kernel. DETAIL adds a barrier to every collective.",
    .fix = "Switch it off once the bug is found.",
    .not_when =
        "The job failed, so that the aid is doing its work; or a run without it is no faster. NCCL_DEBUG=INFO costs "
        "nothing.",
};

const Fact<Setting>* FindAid(const RunAnalysis& run) {
  if (const auto* blocking = run.facts.FindOn("CUDA_LAUNCH_BLOCKING")) return blocking;
  if (const auto* anomaly = run.facts.FindOn(kDetectAnomaly)) return anomaly;
  return run.facts.Value("TORCH_DISTRIBUTED_DEBUG") == "DETAIL" ? run.facts.Find("TORCH_DISTRIBUTED_DEBUG") : nullptr;
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  const Fact<Setting>* aid = FindAid(run);
  if (aid == nullptr || run.Failed() || run.outcome.ending == Ending::kFailed) return;
  const std::string& name = aid->value.key;
  const auto control = ControlledLoss(study, run, [](const RunAnalysis& other) { return FindAid(other) == nullptr; });
  if (control && control->lost_share < kSmallestRealSlowdown) {
    out.AddHarmless(&run, name + " is on, but the run without it is no faster.").Cite(aid);
    return;
  }
  out.Add(&run, control.has_value(), fmt::format("The job runs with {} on, which slows every step.", name))
      .Because(control ? fmt::format("It takes {}, against {} without.", DescribePace(run),
                                     DescribePace(*control->reference))
                       : "It is meant for finding a bug. The input has no run without it, to show its cost.")
      .Costs(control ? std::optional(control->lost_share) : std::nullopt)
      .Cite(aid)
      .Cite(run.timing_source)
      .Cite(control ? control->reference->timing_source : std::nullopt)
      .Fix("Switch it off:", {name == kDetectAnomaly ? "torch.autograd.set_detect_anomaly(False)" : "unset " + name});
}

}  // namespace

Check DebugModeOnCheck() {
  return {.explanation = kExplanation, .explains = {"host-sync", "gpu-starved"}, .check_run = CheckRun};
}

}  // namespace paceline
