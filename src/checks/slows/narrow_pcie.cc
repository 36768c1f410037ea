#include "analysis/gpu_order.h"
#include "checks/registry.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "narrow-pcie",
    .kind = FindingKind::kSlows,
    .title = "A GPU sits on a narrow PCIe link",
    .detects =
        "A GPU under load has a link of four lanes or fewer; or in a trace, its copies of pinned memory are that slow.",
    .why =
        "Gradients and batches pass through that link, and a ring runs at the pace of its slowest hop. One lane of "
        "generation 3 carries 0.8 GB/s.",
    .fix = "Move the card to a slot wired for 8 or 16 lanes, and take out any x1 riser.",
    .not_when = "The GPU is idle, and so has narrowed its link to save power; or the job scales well.",
};

constexpr double kWidestNarrowLink = 4;
constexpr double kLoadedPercent = 30;
constexpr double kClearLoss = 0.15;
constexpr const char* kWidthCommand =
    "nvidia-smi --query-gpu=index,utilization.gpu,pcie.link.width.current --format=csv";

void Report(const Study& study, const Fact<GpuState>& fact, bool is_loaded, Findings& out) {
  const GpuState& gpu = fact.value;
  const RunAnalysis* slowest = nullptr;
  std::optional<Contrast> loss;
  for (const RunAnalysis& run : study.runs) {
    const std::optional<Contrast>& own = run.scaling_loss;
    if (own && (!loss || own->lost_share > loss->lost_share)) std::tie(slowest, loss) = std::pair(&run, own);
  }
  if (loss && loss->lost_share < kClearLoss) {
    out.AddHarmless(nullptr, "A GPU has a narrow link, but the job scales well all the same.").Cite(&fact);
    return;
  }
  const double bits_per_second = PcieBitsPerSecond(gpu.pcie_generation.value_or(3), *gpu.pcie_width);
  std::string summary = fmt::format("Its link has {}, which carry about {}/s.", Plural(*gpu.pcie_width, "lane"),
                                    FormatBytes(bits_per_second / 8));
  const Traffic* gradients = slowest != nullptr && slowest->traffic ? &*slowest->traffic : nullptr;
  if (gradients != nullptr && slowest->world_size) {
    const double seconds = gradients->SecondsAt(bits_per_second);
    summary += fmt::format(" {} need {} on it, and the run takes {}.", gradients->origin, FormatSeconds(seconds),
                           DescribePace(*slowest));
  }
  const int device = slowest == nullptr ? -1 : DeviceOfGpu(*slowest, gpu.index).value_or(-1);
  out.Add(slowest, is_loaded && loss,
          fmt::format("{} sits on a PCIe link of only x{:.0f}.", DescribeGpu(fact), *gpu.pcie_width))
      .Because(summary)
      .Blame(slowest != nullptr && slowest->hosts == 1 && device < slowest->world_size ? device : -1)
      .Costs(loss ? std::optional(loss->lost_share) : std::nullopt)
      .Cite(&fact)
      .Cite(gradients != nullptr ? gradients->source : std::nullopt)
      .Cite(slowest != nullptr ? slowest->timing_source : std::nullopt)
      .Fix("Move the card to a slot wired for x8 or x16, with no x1 riser. Check under load:", {kWidthCommand});
}

// Pinned memory leaves nothing but the bus to slow a large copy. Other GPUs' copies may share it, though.
void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  for (const RankCosts& costs : run.costs) {
    const double rate = costs.pinned_bytes_per_second.value_or(0);
    if (rate == 0 || 8 * rate > PcieBitsPerSecond(3, kWidestNarrowLink) ||
        costs.bus_seconds < kClearLoss * costs.step_seconds)
      continue;
    out.Add(&run, false,
            fmt::format("{} probably sits on a narrow PCIe link.",
                        costs.rank < 0 ? "The GPU" : fmt::format("The GPU of rank {}", costs.rank)))
        .Because(
            fmt::format("Its fastest large copy of pinned memory reaches {}/s, where 16 lanes carry 12 GB/s or more.",
                        FormatBytes(rate)))
        .Blame(costs.rank)
        .Cite(costs.source)
        .Fix("Check the link's width under load:", {kWidthCommand});
    return;
  }
}

void CheckStudy(const Study& study, Findings& out) {
  for (const Fact<GpuState>& fact : study.machine.Of<GpuState>()) {
    const GpuState& gpu = fact.value;
    const bool is_idle = gpu.utilization_percent ? gpu.utilization_percent < kLoadedPercent : gpu.performance_state > 2;
    const bool is_narrow = gpu.pcie_width > 0 && gpu.pcie_width <= kWidestNarrowLink;
    if (is_narrow && !is_idle)
      return Report(study, fact, gpu.utilization_percent || gpu.performance_state || gpu.pcie_generation > 1, out);
    if (is_idle && (is_narrow || gpu.pcie_generation == 1))
      out.AddHarmless(nullptr, "An idle GPU lowers its PCIe link to save power. Judge it under load.").Cite(&fact);
  }
}

}  // namespace

Check NarrowPcieCheck() {
  return {.explanation = kExplanation,
          .explains = {"slow-gpu-link", "slow-rank", "device-copies"},
          .check_run = CheckRun,
          .check_study = CheckStudy};
}

}  // namespace paceline
