#include "analysis/network.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "gloo-on-gpus",
    .kind = FindingKind::kSlows,
    .title = "GPU gradients go through gloo",
    .detects =
        "A job on several GPUs uses the gloo backend. It is a suspect until a run with NCCL is faster, or the link is "
        "measured and is too fast to blame.",
    .why = "gloo copies every gradient to host memory and sends it over TCP, even between the GPUs of one host.",
    .fix = "Use the nccl backend. If it hangs on several hosts, name the interface in NCCL_SOCKET_IFNAME.",
    .not_when = "The job runs on CPUs, or scales well. It ranks below a link that alone explains the time.",
};

constexpr double kClearLoss = 0.15;

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (run.facts.Value(kBackend) != "gloo" || !run.UsesGpus() || run.world_size == 1 || (run.Failed() && !run.IsTimed()))
    return;
  const auto control =
      ControlledLoss(study, run, [](const RunAnalysis& other) { return other.facts.Value(kBackend) == "nccl"; });
  const std::optional<Contrast> loss = control ? control : run.scaling_loss;
  if (loss && loss->lost_share < kClearLoss) return;

  const std::optional<LinkRate> link = RateBetweenHosts(study, run);
  const std::optional<Traffic>& gradients = run.traffic;
  const bool link_is_cleared =
      loss && link && link->is_measured && gradients && run.seconds[Phase::kStep] &&
      gradients->SecondsAt(link->bits_per_second) < 0.3 * loss->lost_share * *run.seconds[Phase::kStep];
  const bool decided = control || (run.SpansHosts() && link_is_cleared);
  std::string summary = "gloo stages each gradient in host memory and sends it over TCP.";
  if (loss)
    summary += fmt::format(" It gives {} for {}.", DescribePaces(run, *loss),
                           control ? "NCCL" : DescribeSize(*loss->reference));
  if (!decided && run.SpansHosts()) summary += " A slow link would cost time under either backend.";
  out.Add(&run, decided,
          decided ? "The job is slow because its GPU gradients go through gloo."
                  : "The job sends GPU gradients through gloo, which is likely to slow it.")
      .Because(summary)
      .Costs(decided ? std::optional(loss->lost_share) : std::nullopt)
      .Cite(run.facts.Find(kBackend))
      .Cite(run.timing_source)
      .Cite(loss ? loss->reference->timing_source : std::nullopt)
      .Fix("Use NCCL. If that hangs across hosts, `paceline probe` finds the interface to set.",
           {R"(torch.distributed.init_process_group("nccl"))"});
  if (!decided && run.SpansHosts()) AskForLinkRate(study, run, out);
}

}  // namespace

Check GlooOnGpusCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
