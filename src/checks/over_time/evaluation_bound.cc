#include "checks/over_time/recurrence.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "evaluation-bound",
    .kind = FindingKind::kSlows,
    .title = "Evaluation takes much of the run",
    .detects =
        "Evaluation between the steps takes a fifth of the run or more. A log must say that it evaluates, and show the "
        "time.",
    .why = "More GPUs shorten the steps, but not an evaluation that one rank runs, or that every rank runs whole.",
    .fix = "Evaluate less often or on fewer samples, with a larger batch, and split the data among the ranks.",
    .not_when = "There is only one evaluation, or the run is of a few steps.",
};

constexpr double kLargeShare = 0.2;  // People spend a tenth on purpose.

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const Recurrence* evaluations = FindRegular(run, EpisodeKind::kEvaluation, kLargeShare);
  if (evaluations == nullptr) return;
  AddRecurrence(run, *evaluations, !evaluations->shares_steps,
                evaluations->shares_steps ? "to evaluate and save" : "to evaluate", out)
      .Fix(
          fmt::format("Evaluate less often or on fewer samples. Without gradients, a larger batch fits too.{}",
                      evaluations->ranks.empty() ? "" : " Split the data among all ranks, with a DistributedSampler."));
}

}  // namespace

Check EvaluationBoundCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
