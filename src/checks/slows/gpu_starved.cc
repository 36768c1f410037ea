#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "gpu-starved",
    .kind = FindingKind::kSlows,
    .title = "The CPU cannot launch kernels fast enough",
    .detects = "In a profile, the GPU idles for most of the step between very many short kernels.",
    .why =
        "Launching a kernel costs the CPU some microseconds. When kernels are shorter than that, Python sets the pace "
        "and a faster GPU gains nothing.",
    .fix = "Use a larger batch, fused optimizers, torch.compile or CUDA graphs.",
    .not_when = "The profiler's own overhead explains the idle time, or device reads or the data loader do.",
};

constexpr double kBusyShare = 0.6;
constexpr double kLaunchingShare = 0.25;
constexpr double kManyLaunches = 200;
constexpr double kShortKernelSeconds = 40e-6;

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  // Asked why one trace is slower than another, idle time that both have is no answer.
  if (study.sides_named && study.comparisons[0].changes) {
    const TraceChanges* slowdown = run.slowdown;
    if (slowdown == nullptr || slowdown->Growth(Part::kLaunching, Part::kLaunching) < slowdown->Slowdown() / 2) return;
  }
  for (const RankCosts& costs : run.costs) {
    const std::optional<double> busy = costs.busy_share;
    if (!busy || *busy > kBusyShare || costs.launches.calls < kManyLaunches) continue;
    const double kernel_seconds = costs.kernel_seconds / costs.launches.calls;
    // Where it is not known what the CPU does while the GPU idles, short kernels imply it.
    if (costs.idle_launching_seconds ? *costs.idle_launching_seconds < kLaunchingShare * costs.step_seconds
                                     : kernel_seconds > kShortKernelSeconds)
      continue;
    // The profiler slows the CPU, so only an unprofiled step time can decide.
    out.Add(&run, run.HasTrueStep(), "The GPU idles while the CPU launches its kernels.")
        .Because(fmt::format("A step launches {:.0f} kernels of {:.0f} us on average, and the GPU idles for {} of it.",
                             costs.launches.calls, kernel_seconds * 1e6, FormatPercent(1 - *busy)))
        .Costs(1 - *busy)
        .Cite(costs.launches.source)
        .Cite(costs.source)
        .Cite(run.timing_source)
        .Fix("Give each kernel more work with a larger batch, or launch fewer:",
             {R"(model = torch.compile(model, mode="reduce-overhead"))"});
    return;
  }
}

}  // namespace

Check GpuStarvedCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
