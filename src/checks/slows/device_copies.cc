#include "analysis/speed.h"
#include "analysis/traced.h"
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

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  const TraceChanges* slowdown = SlowdownOf(study, run);
  const double growth = slowdown == nullptr ? 0 : slowdown->Growth(Part::kCopyToDevice, Part::kCopyToHost);
  const bool has_grown = slowdown != nullptr && growth > slowdown->Slowdown() / 3;
  for (const ProfileBreakdown& profile : ProfilesOf(run)) {
    const double share = profile.copies.seconds / profile.step_seconds;
    if (share < kLargeShare && !has_grown) continue;
    // A trace with no steps may be of the model being loaded.
    out.Add(&run, profile.step || !profile.is_trace, "The job spends its time copying between host and GPU.")
        .Because(fmt::format("{:.0f} copies take {} of each {} step{}.", profile.copies.calls,
                             FormatSeconds(profile.copies.seconds), FormatSeconds(profile.step_seconds),
                             has_grown ? fmt::format(", {} more than before", FormatSeconds(growth)) : ""))
        .Costs(share)
        .Cite(profile.copies.largest)
        .Cite(profile.step)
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
