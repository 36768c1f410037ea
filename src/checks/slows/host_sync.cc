#include <algorithm>

#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "host-sync",
    .kind = FindingKind::kSlows,
    .title = "The CPU keeps stopping to read from the GPU",
    .detects = "A profile shows many device reads in each step, and a GPU that is idle for a good part of it.",
    .why =
        ".item(), .cpu(), nonzero() and boolean indexing wait until the GPU has drained its queue. The GPU then idles "
        "while the CPU fills it again.",
    .fix = "Keep metrics on the device and read them once in many steps; replace boolean indexing by torch.where.",
    .not_when = "The GPU stays busy.",
};

constexpr double kManyReads = 20;  // A loop that only logs its loss makes one or two.
constexpr double kBusyShare = 0.8;

FindingBuilder Add(const RunAnalysis& run, bool decides, Findings& out) {
  return out.Add(&run, decides, "The GPU idles because the CPU keeps stopping to read from it.")
      .Fix("Take .item(), .cpu() and boolean indexing out of the step. This warns at each:",
           {R"(torch.cuda.set_sync_debug_mode("warn"))"});
}

// Even one new read matters, where the GPU's new idle time follows it.
bool CheckGrowth(const RunAnalysis& run, Findings& out) {
  const TraceChanges* slowdown = run.slowdown;
  if (slowdown == nullptr || slowdown->Growth(Part::kAfterSync, Part::kAfterSync) < slowdown->Slowdown() / 3)
    return false;
  const auto added = std::ranges::find_if(slowdown->work, [](const WorkChange& change) {
    return change.kind == WorkKind::kSync && change.calls[1] >= change.calls[0] + 1;
  });
  if (added == slowdown->work.end()) return false;
  const double idle = std::min(slowdown->Growth(Part::kAfterSync, Part::kLaunching), slowdown->Slowdown());
  Add(run, true, out)
      .Because(fmt::format("The GPU idles {} more in each step, after {}.", FormatSeconds(idle), Describe(*added)))
      .Costs(idle / slowdown->steps[1].duration)
      .Cite(run.timing_source);
  return true;
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (CheckGrowth(run, out)) return;
  for (const RankCosts& costs : run.costs) {
    const std::optional<double> busy = costs.busy_share;
    if (!busy || *busy > kBusyShare || costs.host_reads.calls < kManyReads) continue;
    Add(run, costs.step.has_value(), out)
        .Because(fmt::format("Each step of {} waits for the device {:.0f} times, and kernels fill only {} of it.",
                             FormatSeconds(costs.step_seconds), costs.host_reads.calls, FormatPercent(*busy)))
        .Costs(1 - *busy)
        .Cite(costs.host_reads.source)
        .Cite(costs.step)
        .Cite(costs.source);
    return;
  }
}

}  // namespace

Check HostSyncCheck() { return {.explanation = kExplanation, .explains = {"gpu-starved"}, .check_run = CheckRun}; }

}  // namespace paceline
