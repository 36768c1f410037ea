#include "diagnosis/doubts.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/describe.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr double kDefaultTimeoutSeconds = 600;  // NCCL's. That of gloo, and of the Hugging Face Trainer, is 1800.

std::string BothFigures(const Estimate& estimate) {
  return fmt::format("{} or {}", FormatSeconds(estimate.taken.seconds), FormatSeconds(estimate.disputed_by->seconds));
}

bool HasFinding(const Report& report) {
  return !report.findings.empty() && report.findings[0].confidence != Confidence::kHarmless;
}

void TellDispute(const RunAnalysis& run, Report& report) {
  if (report.verdict == Verdict::kProblem || run.outcome.first_failure) return;
  report.verdict = Verdict::kUndecided;
  if (!HasFinding(report))
    report.headline = fmt::format("The input disagrees with itself: a step takes {}.", BothFigures(*run.step_estimate));
  report.next_steps.insert(report.next_steps.begin(),
                           {"Which step time is right?",
                            {"If you know, give it with --step. Or record a few steps:", {RecordCommand(run)}}});
  // A second request for the same recording adds nothing.
  const auto repeats = [&](const NextStep& step) {
    return step.advice.commands == report.next_steps[0].advice.commands;
  };
  report.next_steps.erase(std::remove_if(report.next_steps.begin() + 1, report.next_steps.end(), repeats),
                          report.next_steps.end());
}

void TellPreparation(const RunAnalysis& run, const Event& bar, Report& report) {
  if (report.verdict != Verdict::kUndecided || HasFinding(report) || run.outcome.first_failure) return;
  report.headline = fmt::format("The job has not begun to train. It is {}, with about {} to go.", bar.subject,
                                FormatSeconds(bar.expected));
  std::string advice = "Do it once, before the job, and keep the result.";
  if (bar.number > kDefaultTimeoutSeconds && run.world_size != 1) {
    advice += fmt::format(
        " It takes {} in all, and ranks that wait for it fail at the group's timeout, which is 10 or 30 min by "
        "default. "
        "To raise that, pass timeout to init_process_group, or --ddp_timeout to the Hugging Face Trainer.",
        FormatSeconds(bar.number));
  }
  report.next_steps = {{"Must the job wait for this?", {std::move(advice)}}};
}

void TellUnusedBar(const RunAnalysis& run, Report& report) {
  if (run.IsTimed() || run.outcome.first_failure) return;
  const auto bar = std::ranges::max_element(run.series, {}, &RankSteps::covered_seconds);
  if (bar == run.series.end() || bar->clock != StepClock::kBar || !bar->total_steps) return;
  report.next_steps.insert(
      report.next_steps.begin(),
      {fmt::format("What does the bar of {} count? Each takes {}, but nothing shows that they are training steps.",
                   ToInt(*bar->total_steps), FormatSeconds(bar->readings[0].seconds)),
       {"If they are, give that time with --step."}});
}

}  // namespace

void DoubtIfDisputed(const Study& study, Finding& finding) {
  if (finding.kind == FindingKind::kStops || finding.confidence == Confidence::kHarmless) return;
  for (const size_t index : finding.runs) {
    const RunAnalysis& run = study.runs[index];
    if (!run.IsDisputed()) continue;
    const auto cites = [&](const Source& source) { return std::ranges::count(finding.evidence, source) > 0; };
    if (!finding.lost_share && !cites(*run.timing_source)) continue;
    finding.confidence = Confidence::kSuspect;
    finding.lost_share.reset();
    finding.headline = "Not proven, since the step time is disputed. " + finding.headline;
    finding.summary += fmt::format(" But the input gives two step times: {}.", BothFigures(*run.step_estimate));
    for (const Source& source : {run.step_estimate->taken.source, run.step_estimate->disputed_by->source}) {
      if (!cites(source)) finding.evidence.push_back(source);
    }
    return;
  }
}

void TellDoubts(const Study& study, Report& report) {
  if (const auto run = std::ranges::find_if(study.runs, &Run::IsDisputed); run != study.runs.end())
    return TellDispute(*run, report);
  if (study.runs.size() != 1) return;
  TellUnusedBar(study.runs[0], report);
  if (study.runs[0].Trains()) return;
  if (const Fact<Event>* bar = study.runs[0].facts.Find(EventKind::kPreparing))
    TellPreparation(study.runs[0], bar->value, report);
}

}  // namespace paceline
