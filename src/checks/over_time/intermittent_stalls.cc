#include "analysis/over_time/rank_histories.h"
#include "checks/over_time/recurrence.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "intermittent-stalls",
    .kind = FindingKind::kSlows,
    .title = "Some steps take many times the usual",
    .detects =
        "Steps that take three times as long as those around them, and at least 0.25 s more, lose a tenth of the run; "
        "in a log, a fifth. The job then goes on.",
    .why =
        "Something that is no part of training blocks a rank now and then, such as a disk, a download, logging or the "
        "garbage collector. All ranks wait for it.",
    .fix = "Look at the line where the rank stood, and at what its host did at that time.",
    .not_when =
        "The steps are among the first ten, begin an epoch, save or evaluate; or long batches come often and on any "
        "rank.",
};

constexpr double kLargeShare = 0.1;
constexpr double kLargeLoggedShare = 0.2;
constexpr double kShortestLossSeconds = 2;

Advice AdviceFor(const RunAnalysis& run, const Recurrence& stalls) {
  if (!run.episodes->is_recorded)
    return {"The log does not say what these steps do. A recording gives the rank and the line:",
            {RunCommandWith(run, "--html report.html")}};
  if (stalls.is_in_data)
    return {
        "Look for a slow file or a network disk that stops now and then. A larger prefetch_factor bridges short gaps."};
  if (stalls.is_in_communication)
    return {"No recorded rank was late, so look for other traffic or lost packets. On each host:",
            {"ip -s link", "nstat -az TcpRetransSegs"}};
  if (stalls.longest.excess.queued > kQueuedShare * stalls.longest.seconds)
    return {"The rank was waiting for a CPU. Look for other load on its host:", {"top"}};
  return {stalls.longest.sample
              ? "See what that line waits for. Do it less often, or on a thread of its own."
              : "The rank gave no stack, as when it is stopped or a native call holds the GIL. Look for swapping, and "
                "for Python's garbage collector, which gc.freeze() after set-up shortens."};
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (!run.episodes) return;
  const Recurrence& stalls = run.episodes->Of(EpisodeKind::kStall);
  const bool is_recorded = run.episodes->is_recorded;
  if (stalls.steps.empty() || stalls.share < (is_recorded ? kLargeShare : kLargeLoggedShare) ||
      stalls.seconds < kShortestLossSeconds)
    return;
  // In a log they may be evaluations or checkpoints that it does not mention.
  AddRecurrence(run, stalls, is_recorded, "", out).Fix(AdviceFor(run, stalls));
}

}  // namespace

Check IntermittentStallsCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
