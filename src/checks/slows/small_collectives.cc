#include <algorithm>

#include "analysis/recorded.h"
#include "analysis/speed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "small-collectives",
    .kind = FindingKind::kSlows,
    .title = "Hundreds of small collectives in each step",
    .detects = "A step makes a hundred or more collectives, most of them small.",
    .why =
        "Each costs a fixed latency, from tens of microseconds in a host to a millisecond across Ethernet, whatever "
        "its size. A faster link does not help.",
    .fix =
        "Let DDP bucket the gradients instead of reducing each parameter, keep bucket_cap_mb at 25, and stack metrics "
        "into one tensor.",
    .not_when = "The collectives are few or large, or take little of the step.",
};

constexpr double kManyCalls = 100;
constexpr double kShortCallSeconds = 3e-3;
constexpr double kLargeShare = 0.15;
constexpr double kLeastCallSeconds = 100e-6;  // With launch and wait, across hosts.

FindingBuilder Add(const RunAnalysis& run, bool decides, Findings& out) {
  return out.Add(&run, decides, "The job loses its time to hundreds of small collectives.")
      .Cite(run.facts.Find(kBucketMegabytes))
      .Fix("Let DDP bucket the gradients, with bucket_cap_mb at 25, and reduce metrics together:",
           {"torch.distributed.all_reduce(torch.stack(values))"});
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run);
  const auto share_of = [](const Fact<Recording>* rank) {
    return rank->value.total.collectives / rank->value.total.wall;
  };
  if (const auto least = std::ranges::min_element(recordings, {}, share_of); least != recordings.end()) {
    const StepRecord& total = (*least)->value.total;
    if (share_of(*least) < kLargeShare || total.calls < kManyCalls * total.count ||
        total.collectives > kShortCallSeconds * total.calls)
      return;
    Add(run, true, out)
        .Because(fmt::format("{:.0f} collectives of {} each take {} of a step.", total.calls / total.count,
                             FormatBytes(total.bytes / total.calls), FormatSeconds(total.collectives / total.count)))
        .Costs(share_of(*least))
        .Cite(*least);
    return;
  }
  for (const ProfileBreakdown& profile : ProfilesOf(run)) {
    const ProfilePart& part = profile.communication;
    const double share = part.seconds / profile.step_seconds;
    if (part.calls < kManyCalls || part.seconds / part.calls > kShortCallSeconds || share < kLargeShare) continue;
    Add(run, true, out)
        .Because(fmt::format("{:.0f} collectives of {} each take {} of the {} step.", part.calls,
                             FormatSeconds(part.seconds / part.calls), FormatSeconds(part.seconds),
                             FormatSeconds(profile.step_seconds)))
        .Costs(share)
        .Cite(part.largest)
        .Cite(profile.step);
    return;
  }
  for (const RankSteps& timing : run.series) {
    if (!timing.collectives_per_step || timing.collectives_per_step->small_calls < kManyCalls) continue;
    const double calls = timing.collectives_per_step->small_calls;
    const std::optional<Contrast> loss = ScalingLoss(study, run);
    const bool may_matter =
        loss ? loss->lost_share > kLargeShare
             : !run.seconds[Phase::kStep] || calls * kLeastCallSeconds > kLargeShare / 10 * *run.seconds[Phase::kStep];
    if (!may_matter) continue;
    Add(run, loss.has_value(), out)
        .Because(fmt::format("A step makes {:.0f} collectives, and {:.0f} of them carry less than 256 kB.",
                             timing.collectives_per_step->calls, calls))
        .Costs(loss ? std::optional(loss->lost_share) : std::nullopt)
        .Cite(run.first_collective_call)
        .Cite(timing.source);
    return;
  }
}

}  // namespace

Check SmallCollectivesCheck() {
  return {
      .explanation = kExplanation, .explains = {"poor-overlap", "slow-gpu-link", "gpu-starved"}, .check_run = CheckRun};
}

}  // namespace paceline
