#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "unused-parameters",
    .kind = FindingKind::kSlows,
    .title = "DDP searches for unused parameters that are not there",
    .detects = "find_unused_parameters is on, the reducer warns that it found none, and a run without it is faster.",
    .why = "DDP walks the whole autograd graph after each forward, and adds a collective to agree on the result.",
    .fix = "Pass find_unused_parameters=False. If the same parameters are unused in every step, use static_graph=True.",
    .not_when =
        "There is only the warning: its cost is often too small to measure, and a model that branches needs the "
        "search.",
};

bool Searches(const RunAnalysis& run) {
  return run.facts.Has(EventKind::kUnusedParametersWarning) || run.facts.FindOn(kFindUnusedParameters) != nullptr;
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (!Searches(run)) return;
  const auto* warning = run.facts.Find(EventKind::kUnusedParametersWarning);
  const auto control = ControlledLoss(study, run, [](const RunAnalysis& other) { return !Searches(other); });
  if (!control || control->lost_share < kSmallestRealSlowdown) {
    if (warning != nullptr)
      out.AddHarmless(&run,
                      "find_unused_parameters adds a little work to each step; nothing here shows that it matters.")
          .Cite(warning);
    return;
  }
  const bool is_only_change = CompareVersions(run.facts.Value(kTorch), control->reference->facts.Value(kTorch)) == 0;
  out.Add(&run, is_only_change, "The search for unused parameters slows the job.")
      .Because(fmt::format("The job takes {} with find_unused_parameters and {} without.", DescribePace(run),
                           DescribePace(*control->reference)))
      .Costs(control->lost_share)
      .Cite(warning)
      .Cite(run.facts.FindOn(kFindUnusedParameters))
      .Cite(run.timing_source)
      .Cite(control->reference->timing_source)
      .Fix("Switch it off, unless the model skips parameters in some steps:",
           {"DistributedDataParallel(model, find_unused_parameters=False)"});
}

}  // namespace

Check UnusedParametersCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
