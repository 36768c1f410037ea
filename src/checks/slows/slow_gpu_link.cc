#include <algorithm>

#include "analysis/gpu_order.h"
#include "base/text.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "slow-gpu-link",
    .kind = FindingKind::kSlows,
    .title = "The path between the GPUs is the limit",
    .detects =
        "On one host, the step grows by about the time that the gradients need on a path through the CPU (PHB, NODE or "
        "SYS).",
    .why =
        "Without NVLink or a shared PCIe switch, gradients cross the host bridge or host memory at a few gigabytes a "
        "second.",
    .fix =
        "Exchange less often or in half precision, choose GPUs that are close to each other, or fit an NVLink bridge.",
    .not_when = "Only the topology is known, or the gradients are too small to explain the loss.",
};

// What all-reduce reaches through a host bridge, from old or crowded boards to new ones.
constexpr double kSlowestBusBytesPerSecond = 1e9;
constexpr double kFastestBusBytesPerSecond = 16e9;
constexpr double kClearLoss = 0.2;
constexpr std::string_view kFixOfAnyLayout =
    "Choose GPUs that are close in `nvidia-smi topo -m`, or use a larger batch.";
constexpr std::string_view kFixOfMeasuredPath =
    "Choose GPUs that are close in `nvidia-smi topo -m`, use a larger batch, or accumulate gradients under no_sync().";

bool UsesGpu(const RunAnalysis& run, int gpu) {
  const std::optional<int> device = DeviceOfGpu(run, gpu);
  return device && (*device < run.world_size || !run.facts.Value("CUDA_VISIBLE_DEVICES").empty());
}

std::optional<Source> FindFarPath(const Study& study, const RunAnalysis& run) {
  const std::vector<Fact<GpuPath>>& paths = study.machine.Of<GpuPath>();
  const auto is_far = [](const Fact<GpuPath>& path) { return IsOneOf(path.value.kind, {"PHB", "NODE", "SYS"}); };
  // Then it does not matter which GPUs are the run's.
  const bool takes_any = !KnowsItsGpus(run) && (std::ranges::all_of(paths, is_far) ||
                                                std::ranges::all_of(paths, [&](const Fact<GpuPath>& path) {
                                                  return std::max(path.value.from, path.value.to) < run.world_size;
                                                }));
  const auto far = std::ranges::find_if(paths, [&](const Fact<GpuPath>& path) {
    return is_far(path) && (takes_any || (UsesGpu(run, path.value.from) && UsesGpu(run, path.value.to)));
  });
  if (far != paths.end()) return far->source;
  if (const auto* disabled = run.facts.FindOn("NCCL_P2P_DISABLE")) return disabled->source;
  const auto* staged = run.FindTransport(TransportKind::kSharedMemory, true);
  return staged == nullptr ? std::nullopt : std::optional(staged->source);
}

FindingBuilder Add(const RunAnalysis& run, bool decides, const Contrast& loss, Findings& out) {
  return out
      .Add(&run, decides,
           fmt::format("The path between the GPUs is {}too slow for this model's gradients.",
                       decides ? "" : "probably "))
      .Costs(loss.lost_share)
      .Cite(loss.reference->timing_source)
      .Cite(run.timing_source)
      .Fix(
          "Choose GPUs that are close in `nvidia-smi topo -m`, use a larger batch, or accumulate gradients under "
          "no_sync(). Or halve the bytes, which changes rounding:",
          {"from torch.distributed.algorithms.ddp_comm_hooks import default_hooks",
           "model.register_comm_hook(None, default_hooks.fp16_compress_hook)"});
}

void CheckTransfer(const RunAnalysis& run, const Communication& measured, Findings& out) {
  const CollectiveTransfer& transfer = *measured.transfer;
  if (run.hosts != 1 || !run.UsesGpus() || transfer.lost_share < kClearLoss || measured.missed_overlap ||
      transfer.is_latency || !transfer.bits_per_second || *transfer.bits_per_second / 8 > kFastestBusBytesPerSecond)
    return;
  out.Add(&run, true, "The path between the GPUs is too slow for this job's collectives.")
      .Because(fmt::format("Once every rank has arrived, they still take {} of the {} step, at {}/s.",
                           FormatSeconds(transfer.seconds), FormatSeconds(measured.step_seconds),
                           FormatBytes(*transfer.bits_per_second / 8)))
      .Costs(transfer.lost_share)
      .Cite(measured.evidence)
      .Fix(std::string(run.parallelism.SplitsModel() ? kFixOfAnyLayout : kFixOfMeasuredPath));
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (run.SpansHosts() || !(run.world_size > 1) || !run.IsTimed() || run.facts.Value(kBackend) == "gloo") return;
  if (run.communication && run.communication->transfer) return CheckTransfer(run, *run.communication, out);
  if (run.parallelism.SplitsModel()) return;
  const auto control = ControlledLoss(study, run, [&](const RunAnalysis& other) { return !FindFarPath(study, other); });
  const std::optional<Contrast> loss = control ? control : run.scaling_loss;
  const std::optional<Traffic>& gradients = run.traffic;
  const std::optional<Source> path = FindFarPath(study, run);
  const std::vector<Fact<Link>>& links = study.machine.Of<Link>();
  const auto bus = std::ranges::find_if(
      links, [](const Fact<Link>& link) { return link.value.inside_host && link.value.from_collective; });
  if (!loss || loss->lost_share < kClearLoss) return;
  if (control && path) {
    Add(run, true, *loss, out)
        .Because(fmt::format("It takes {} through the CPU, against {} on a direct path.", DescribePace(run),
                             DescribePace(*loss->reference)))
        .Cite(path);
    return;
  }
  if (!gradients || !run.seconds[Phase::kStep] || (!path && bus == links.end())) return;

  const double lost = loss->lost_share * *run.seconds[Phase::kStep];
  const double bytes = gradients->LinkBytes();
  const bool is_measured = bus != links.end();
  const double rate = is_measured ? *bus->value.bits_per_second / 8 : bytes / lost;
  if (is_measured ? bytes / rate < lost / 2 : rate < kSlowestBusBytesPerSecond || rate > kFastestBusBytesPerSecond)
    return;
  Add(run, is_measured, *loss, out)
      .Because(fmt::format("{} put {} on the path each step, and the step loses {}. That {} {}/s{}.", gradients->origin,
                           FormatBytes(bytes), FormatSeconds(lost), is_measured ? "fits the measured" : "implies",
                           FormatBytes(rate), is_measured ? "" : ", which is usual through a host bridge"))
      .Cite(path)
      .Cite(is_measured ? &*bus : nullptr)
      .Cite(gradients->source)
      .AssumesDataParallel(run);
  if (!is_measured)
    out.Ask("How fast is the path between the GPUs?", "Add the output of nccl-tests:",
            {fmt::format("all_reduce_perf -b 64M -e 512M -f 2 -g {}", *run.world_size)});
}

}  // namespace

Check SlowGpuLinkCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
