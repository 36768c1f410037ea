#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "device-copies",
    .kind = FindingKind::kSlows,
    .title = "Copies between host and GPU take the time",
    .detects =
        "In a profile, host-to-device and device-to-host copies take a real share of the step, or have grown between "
        "two runs.",
    .why =
        "A copy from pageable memory blocks the CPU and runs at a fraction of the bus's rate, and the kernels wait for "
        "it.",
    .fix =
        "Pin the loader's memory and copy with non_blocking=True; send images as uint8; leave results on the device.",
    .not_when = "The copies are a few percent of the step.",
};

constexpr double kLargeShare = 0.15;

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const TraceChanges* slowdown = run.slowdown;
  const double growth = slowdown == nullptr ? 0 : slowdown->Growth(Part::kCopyToDevice, Part::kCopyToHost);
  const bool has_grown = slowdown != nullptr && growth > slowdown->Slowdown() / 3;
  for (const RankCosts& costs : run.costs) {
    const double share = costs.copies.seconds / costs.step_seconds;
    if (!costs.copies.source || (share < kLargeShare && !has_grown)) continue;
    out.Add(&run, !costs.may_be_start_up, "The job spends its time copying between host and GPU.")
        .Because(fmt::format("{:.0f} copies take {} of each {} step{}.", costs.copies.calls,
                             FormatSeconds(costs.copies.seconds), FormatSeconds(costs.step_seconds),
                             has_grown ? fmt::format(", {} more than before", FormatSeconds(growth)) : ""))
        .Costs(share)
        .Cite(costs.copies.source)
        .Cite(costs.step)
        .Fix(
            "Leave results on the device, and send inputs in their smallest type. Set pin_memory=True on the loader, "
            "and copy like this:",
            {"batch = batch.to(device, non_blocking=True)"});
    return;
  }
}

}  // namespace

Check DeviceCopiesCheck() {
  return {.explanation = kExplanation, .explains = {"gpu-starved", "host-sync"}, .check_run = CheckRun};
}

}  // namespace paceline
