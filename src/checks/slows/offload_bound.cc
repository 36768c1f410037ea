#include <algorithm>

#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "offload-bound",
    .kind = FindingKind::kSlows,
    .title = "Offloading to the CPU or disk takes the time",
    .detects =
        "The optimizer or the weights are offloaded, and the optimizer takes a quarter of the step or more, or a run "
        "without offloading is that much faster.",
    .why =
        "Every update moves the gradients to the host and the weights back, and runs the optimizer on the CPU while "
        "the "
        "GPUs wait. That costs the same however small the batch is.",
    .fix =
        "Keep the optimizer on the GPUs if it fits, by sharding it further, checkpointing activations or using 8-bit "
        "states. Otherwise accumulate more micro-batches in each update.",
    .not_when = "Offloading is on but nothing shows its cost, or a slow optimizer runs on the GPU.",
};

constexpr double kLargeShare = 0.25;

const Fact<Event>* FindOffload(const RunAnalysis& run) {
  const Fact<Event>* optimizer = run.facts.Find(EventKind::kOptimizerOffloaded);
  return optimizer != nullptr ? optimizer : run.facts.Find(EventKind::kWeightsOffloaded);
}

FindingBuilder Add(const RunAnalysis& run, bool decides, std::string headline, Findings& out) {
  return out.Add(&run, decides && !run.IsDisputed(), std::move(headline))
      .Cite(run.facts.Find(EventKind::kOptimizerOffloaded))
      .Cite(run.facts.Find(EventKind::kWeightsOffloaded))
      .Fix(
          "Switch offloading off if the model then fits: ZeRO stage 3, activation checkpointing and an 8-bit optimizer "
          "each make room. If it must stay, give each rank more CPU cores, and raise the accumulation steps so that "
          "fewer updates are made. That changes the global batch.");
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  const Fact<Event>* offload = FindOffload(run);
  if (offload == nullptr) return;
  const std::optional<double> optimizer = run.seconds[Phase::kOptimizer];
  const std::optional<double> step = run.seconds[Phase::kStep];
  if (offload->value.kind == EventKind::kOptimizerOffloaded && optimizer && step > optimizer &&
      *optimizer >= kLargeShare * *step) {
    const auto timers = std::ranges::find_if(
        run.series, [](const RankSteps& own) { return own.seconds[Phase::kOptimizer].has_value(); });
    Add(run, true, "The GPUs wait for an optimizer that runs on the CPU.", out)
        .Because(fmt::format("The optimizer is offloaded to {}, and takes {} of each {} step.",
                             offload->value.subject == "nvme" ? "disk" : "the CPU", FormatSeconds(*optimizer),
                             FormatSeconds(*step)))
        .Costs(*optimizer / *step)
        .Cite(timers == run.series.end() ? run.timing_source : timers->source);
    return;
  }
  const std::optional<Contrast> loss =
      ControlledLoss(study, run, [](const RunAnalysis& other) { return FindOffload(other) == nullptr; });
  if (loss && loss->lost_share >= kLargeShare) {
    // A log that does not mention offloading may have had it too.
    Add(run, run.label.has_value() || loss->reference->launch() != nullptr, "Offloading slows the job.", out)
        .Because(fmt::format("The job takes {} with it, against {} without.", DescribePace(run),
                             DescribePace(*loss->reference)))
        .Costs(loss->lost_share)
        .Cite(run.timing_source)
        .Cite(loss->reference->timing_source);
  } else if (!loss && !optimizer && run.IsTimed() && !run.Failed()) {
    out.Ask("What does offloading cost? It is on, but nothing here times it.",
            "Add a log of the job without it. In DeepSpeed's config, this prints the optimizer's time:",
            {R"("wall_clock_breakdown": true)"});
  }
}

}  // namespace

Check OffloadBoundCheck() {
  return {
      .explanation = kExplanation, .explains = {"device-copies", "gpu-starved", "host-sync"}, .check_run = CheckRun};
}

}  // namespace paceline
