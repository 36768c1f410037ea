#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "unused-parameters-error",
    .kind = FindingKind::kStops,
    .title = "DDP waits for a gradient that never comes",
    .detects = "DDP raises \"Expected to have finished reduction in the prior iteration\".",
    .why =
        "DDP exchanges a bucket when every parameter in it has a gradient. A parameter that the loss does not depend "
        "on leaves its bucket waiting.",
    .fix =
        "Freeze or remove the parameters that take no part, or pass find_unused_parameters=True if they vary from step "
        "to step.",
    .not_when = "The message is the warning that find_unused_parameters found nothing.",
};

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const auto* event = run.facts.Find(EventKind::kUnusedParametersError);
  if (event == nullptr) return;
  out.Add(&run, true, "The job stopped because a parameter got no gradient.")
      .Because("DDP cannot finish a step's exchange until every parameter has one.")
      .Cite(event)
      .Fix("Freeze those parameters, or pass find_unused_parameters=True. This lists them after backward():",
           {"print([n for n, p in model.named_parameters() if p.grad is None])"});
}

}  // namespace

Check UnusedParametersErrorCheck() {
  return {.explanation = kExplanation, .explains = {"stuck-rank", "collective-mismatch"}, .check_run = CheckRun};
}

}  // namespace paceline
