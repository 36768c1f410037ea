#include <algorithm>

#include "analysis/recorded.h"
#include "analysis/speed.h"
#include "analysis/traced.h"
#include "base/text.h"
#include "checks/registry.h"
#include "simulator/exchange_cost.h"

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
constexpr std::string_view kFixOfMeasuredPath =
    "Choose GPUs that are close in `nvidia-smi topo -m`, use a larger batch, or accumulate gradients under no_sync().";

bool UsesGpu(const RunAnalysis& run, int gpu) {
  const std::string_view visible = run.facts.Value("CUDA_VISIBLE_DEVICES");
  if (visible.empty()) return gpu < run.world_size;
  return std::ranges::any_of(Split(visible, ","), [&](std::string_view index) { return ParseInt(index) == gpu; });
}

std::optional<Source> FindFarPath(const Study& study, const RunAnalysis& run) {
  const std::vector<Fact<GpuPath>>& paths = study.machine.Of<GpuPath>();
  const auto far = std::ranges::find_if(paths, [&](const Fact<GpuPath>& path) {
    return UsesGpu(run, path.value.from) && UsesGpu(run, path.value.to) &&
           IsOneOf(path.value.kind, {"PHB", "NODE", "SYS"});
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

void CheckTraces(const RunAnalysis& run, const TracedRun& traced, Findings& out) {
  const MatchedRanks& matched = *traced.whole();
  const double share = matched.exposed_transfer / traced.mean().duration;
  if (run.hosts != 1 || share < kClearLoss || traced.CouldOverlap() || !matched.bits_per_second ||
      *matched.bits_per_second / 8 > kFastestBusBytesPerSecond)
    return;
  out.Add(&run, true, "The path between the GPUs is too slow for this model's gradients.")
      .Because(fmt::format("{} cross it in each step at {}/s, once every rank has arrived.", FormatBytes(matched.bytes),
                           FormatBytes(*matched.bits_per_second / 8)))
      .Costs(share)
      .Cite(traced.CiteCollective(0))
      .Fix(std::string(kFixOfMeasuredPath));
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (run.SpansHosts() || !(run.world_size > 1) || !run.IsTimed() || run.facts.Value(kBackend) == "gloo") return;
  if (const std::optional<TracedRun> traced = TracedRun::Of(run); traced && traced->whole() != nullptr)
    return CheckTraces(run, *traced, out);
  if (const std::optional<ReplayedRun> replayed = ReplayedRun::Of(run)) {
    if (!replayed->workload().on_gpu || replayed->GainOfInstantLink() < kClearLoss) return;
    out.Add(&run, true, "The path between the GPUs is too slow for this model's gradients.")
        .Because(fmt::format("{} of gradients cross it at {}/s, on every rank alike.",
                             FormatBytes(replayed->workload().GradientBytes()),
                             FormatBytes(replayed->BitsPerSecond() / 8)))
        .Costs(replayed->GainOfInstantLink())
        .Cite(run.timing_source)
        .Fix(std::string(kFixOfMeasuredPath));
    return;
  }
  const auto control = ControlledLoss(study, run, [&](const RunAnalysis& other) { return !FindFarPath(study, other); });
  const std::optional<Contrast> loss = control ? control : ScalingLoss(study, run);
  const std::optional<GradientSize> gradients = GradientsOf(run);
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
  const double bytes = RingBytes(gradients->bytes, *run.world_size);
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
      .Cite(gradients->source);
  if (!is_measured)
    out.Ask("How fast is the path between the GPUs?", "Add the output of nccl-tests:",
            {fmt::format("all_reduce_perf -b 64M -e 512M -f 2 -g {}", *run.world_size)});
}

}  // namespace

Check SlowGpuLinkCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
