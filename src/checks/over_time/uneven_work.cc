#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "uneven-work",
    .kind = FindingKind::kSlows,
    .title = "Ranks are late in turn",
    .detects =
        "Forward and backward differ so much between the ranks of one step that the slowest exceeds their mean by 15% "
        "of the step, and no rank is always the slowest.",
    .why =
        "A step takes as long as its costliest batch, such as the one with the longest sequence. More ranks make a "
        "costly batch likelier.",
    .fix = "Group samples of like length into one step, or pack them to one length.",
    .not_when = "One rank is always late, or the ranks only wait for busy CPUs.",
};

constexpr double kLargeShare = 0.15;
constexpr double kShortestLossSeconds = 1;

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (!run.uneven_work) return;
  const UnevenWork& work = *run.uneven_work;
  if (work.lost_seconds < kLargeShare * work.step_seconds || work.lost_seconds * work.steps < kShortestLossSeconds)
    return;
  out.Add(&run, true,
          fmt::format("The cost of a batch varies {:.1f}x, so the ranks wait for each other in turn.",
                      work.heavy_seconds / work.light_seconds))
      .Because(fmt::format("Forward and backward take from {} to {}. In step {:.0f}, rank {} took {} and another {}. "
                           "Even batches would save {} of each {} step.",
                           FormatSeconds(work.light_seconds), FormatSeconds(work.heavy_seconds), work.worst_step,
                           work.worst_rank, FormatSeconds(work.worst_seconds), FormatSeconds(work.least_seconds),
                           FormatSeconds(work.lost_seconds), FormatSeconds(work.step_seconds)))
      .Costs(work.lost_seconds / work.step_seconds)
      .Cite(work.evidence)
      .Fix(
          "Group batches by length, so that all ranks of a step get like ones, or pack the samples to one length. The "
          "Hugging Face Trainer has group_by_length for this.");
}

}  // namespace

Check UnevenWorkCheck() {
  return {.explanation = kExplanation, .explains = {"intermittent-stalls"}, .check_run = CheckRun};
}

}  // namespace paceline
