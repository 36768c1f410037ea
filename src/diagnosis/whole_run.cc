#include "diagnosis/whole_run.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/describe.h"
#include "analysis/over_time/rank_histories.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr double kLargeShare = 0.2;

// It comes before any finding about the job's speed, and in place of its health.
void Doubt(std::string sentence, NextStep step, Report& report) {
  const bool has_finding = !report.findings.empty() && report.findings[0].confidence != Confidence::kHarmless;
  if (has_finding && report.findings[0].kind == FindingKind::kStops) return;
  report.headline = has_finding ? sentence + " " + report.headline : std::move(sentence);
  if (report.verdict == Verdict::kHealthy) report.verdict = Verdict::kUndecided;
  report.next_steps.insert(report.next_steps.begin(), std::move(step));
}

void TellOfPause(const RunAnalysis& run, Report& report) {
  if (!run.pause) return;
  const Pause& pause = *run.pause;
  std::string sentence = fmt::format("The job has made no step for {}.", FormatSeconds(pause.seconds));
  if (pause.is_busy) sentence += " It is evaluating or saving.";
  if (pause.sample && !PlaceOf(*pause.sample).empty())
    sentence += fmt::format(" It stands at {}.", PlaceOf(*pause.sample));
  Doubt(sentence, {"Does it hang?", {"Watch whether it goes on:", {"paceline top"}}}, report);
}

void TellOfNan(const RunAnalysis& run, Report& report) {
  constexpr double kFewestSteps = 5;  // Mixed precision overflows now and then.
  for (const RankHistory& rank : HistoriesOf(run)) {
    const std::optional<double> since = rank.history->nan_since;
    if (!since || rank.history->latest.index + 1 - *since < kFewestSteps) continue;
    return Doubt(fmt::format("The loss is NaN from step {:.0f} on, so the job learns nothing.", *since + 1),
                 {"What makes it NaN?",
                  {"Run up to that step with the anomaly mode of torch.autograd, which names the operator."}},
                 report);
  }
}

void TellOfUnexplainedTime(const RunAnalysis& run, Report& report) {
  constexpr double kShortestLossSeconds = 3;
  constexpr double kShortestShutdownSeconds = 30;
  if (report.verdict != Verdict::kHealthy) return;
  const TimeSpent& time = *run.time;
  const RankHistory first = HistoriesOf(run)[0];
  const double loop = LoopSeconds(*first.history);
  const std::span<const StepRecord> all = first.history->stretches;
  const std::span<const StepRecord> warm_up = all.first(all.size() - AfterWarmUp(first).size());
  // Compiling takes a few steps, --fix changes the pace on purpose, and other load on the host passes.
  const double lost = time.warm_up_seconds - first.history->warm_up_seconds -
                      SumOver(warm_up, &StepRecord::queued) * static_cast<double>(run.ranks.size());
  if (time.warm_up_steps > kLongestWarmUpSteps && !first.recording->fix &&
      lost >= std::max(kShortestLossSeconds, kLargeShare * loop)) {
    Doubt(fmt::format("The first {:.0f} steps took {:.1f}x as long as the later ones, which lost {} of the run.",
                      time.warm_up_steps,
                      MeanOver(warm_up, &StepRecord::wall) / MeanOver(AfterWarmUp(first), &StepRecord::wall),
                      FormatPercent(time.warm_up_seconds / loop)),
          {"What slows the first steps?",
           {"A cache that fills, or compiling for each new shape, matters less in a longer run. A profile shows these "
            "steps:",
            {RunCommandWith(run, "--steps 20 --profile")}}},
          report);
  } else if (time.shutdown_seconds >= std::max(kShortestShutdownSeconds, kLargeShare * time.Total())) {
    Doubt(fmt::format("The job went on for {} after its last step, which is {} of the run.",
                      FormatSeconds(time.shutdown_seconds), FormatPercent(time.shutdown_seconds / time.Total())),
          {"What does it do after training?", {"This shows where it stands at that time:", {"paceline top"}}}, report);
  }
}

// Runs of one script that differ in their settings are a sweep, and its question is which to take.
void TellOfFastest(const Study& study, Report& report) {
  constexpr size_t kFewestRuns = 3;
  constexpr double kClearSpeedup = 1.2;
  const auto is_alike = [&](const RunAnalysis& run) {
    return run.time && !run.outcome.first_failure && run.world_size == study.runs[0].world_size &&
           run.facts.Value("script") == study.runs[0].facts.Value("script");
  };
  if (study.runs.size() < kFewestRuns || study.comparisons.empty() || !std::ranges::all_of(study.runs, is_alike))
    return;
  const Comparison& best = *std::ranges::max_element(study.comparisons, {}, &Comparison::speedup);
  std::vector<std::string> settings;
  for (const Difference& difference : best.differences) {
    // Numbers alone, since other values may be private.
    if (difference.bears_on_speed && difference.other && ParseNumber(*difference.other) &&
        !Contains(difference.key, "_"))
      settings.push_back(difference.key + " " + *difference.other);
  }
  if (!(best.speedup >= kClearSpeedup) || settings.empty()) return;
  const bool blames_best = !report.findings.empty() && std::ranges::count(report.findings[0].runs, best.other) > 0;
  report.headline =
      fmt::format("Of these {} runs, the one with {} is the fastest, at {:.1f}x the first. {}{}", study.runs.size(),
                  Join(settings, " and "), *best.speedup,
                  report.verdict == Verdict::kProblem && !blames_best ? "Of a slower one: " : "", report.headline);
}

}  // namespace

void TellOfWholeRuns(const Study& study, Report& report) {
  for (const RunAnalysis& run : study.runs) {
    if (!run.time || run.outcome.first_failure || report.stalled_seconds) continue;
    TellOfPause(run, report);
    TellOfNan(run, report);
    TellOfUnexplainedTime(run, report);
  }
  TellOfFastest(study, report);
}

}  // namespace paceline
