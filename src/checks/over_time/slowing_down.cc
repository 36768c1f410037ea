#include "checks/over_time/recurrence.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "slowing-down",
    .kind = FindingKind::kSlows,
    .title = "The steps grow slower",
    .detects =
        "The late steps take 1.3 times as long as the early ones on a GPU, 1.7 times on CPUs, or 1.5 times in a log. "
        "They grow steadily or at one "
        "point, stay slow, and lose a tenth of the run.",
    .why =
        "Something grows with each step, such as a list of tensors or a graph that is never freed; or something "
        "changed, such as a GPU's clock, a cache or another job on the host.",
    .fix = "Look at the phase that grew, and at what changed when it began.",
    .not_when = "The batch or the sequence is seen to grow, or the steps recover.",
};

std::string AdviceFor(const Slowing& slowing) {
  if (slowing.waits_for_cpu) return "The rank now waits for a CPU. Look for other load on its host.";
  if (slowing.is_sudden)
    return "Look for what changed at that step: layers that were unfrozen, other data, another job on the host, or a "
           "GPU that grew hot.";
  return "Look for what grows with each step: a list of tensors, a state that is carried on without detach(), or hooks "
         "that are added again. If batches or sequences grow by design, nothing is wrong.";
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (!run.slowing) return;
  const Slowing& slowing = *run.slowing;
  const double factor = slowing.late_seconds / slowing.early_seconds;
  const std::string subject = Subject(slowing.ranks, "slow");
  std::string summary =
      fmt::format("A step took {} at first, and {} by step {:.0f}.", FormatSeconds(slowing.early_seconds),
                  FormatSeconds(slowing.late_seconds), slowing.last_step);
  if (!slowing.phase.empty()) summary += fmt::format(" What grew most is {}.", slowing.phase);
  // A log seldom shows whether its batches grow by design.
  out.Add(&run, run.episodes->is_recorded,
          slowing.is_sudden
              ? fmt::format("{} down at step {:.0f}: from then on a step takes {:.1f}x as long.", subject,
                            slowing.first_step, factor)
              : fmt::format("{} down steadily: a step now takes {:.1f}x as long as at first.", subject, factor))
      .Because(summary)
      .Blame(slowing.ranks)
      .CostsOfRun(slowing.lost_share)
      .Cite(run.timing_source)
      .Fix(AdviceFor(slowing));
}

}  // namespace

Check SlowingDownCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
