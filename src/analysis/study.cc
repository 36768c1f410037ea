#include "analysis/study.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/changes.h"
#include "analysis/comparison.h"
#include "analysis/contrast.h"
#include "analysis/gate.h"
#include "analysis/likeness.h"
#include "analysis/over_time/pace.h"
#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

// Comparing every pair takes quadratic time.
constexpr size_t kMostRunsComparedInPairs = 256;
constexpr size_t kNeighbours = 16;  // On each side.

void FindGrownPhase(const RunAnalysis& baseline, const RunAnalysis& other, Comparison& comparison) {
  constexpr double kClearGrowth = 1.07;
  const std::optional<double> before = baseline.seconds[Phase::kStep];
  const std::optional<double> after = other.seconds[Phase::kStep];
  if (!before || !(after > *before * kClearGrowth)) return;
  double rest = *after - *before;
  bool is_whole = true;
  const auto offer = [&](std::string_view name, double growth) {
    if (growth <= std::max(comparison.grown_seconds, (*after - *before) / 3)) return;
    comparison.grown_phase = name;
    comparison.grown_seconds = growth;
  };
  for (const Phase phase :
       {Phase::kData, Phase::kForward, Phase::kBackward, Phase::kCommunication, Phase::kOptimizer}) {
    const bool in_both = baseline.seconds[phase] && other.seconds[phase];
    const double growth = in_both ? *other.seconds[phase] - *baseline.seconds[phase] : 0;
    is_whole &= in_both;
    rest -= growth;
    offer(NameOf(phase), growth);
  }
  if (is_whole) offer("rest", rest);
}

void AddTraceChanges(const RunAnalysis& baseline, const RunAnalysis& other, Comparison& comparison) {
  constexpr double kManyMoreCalls = 0.3;
  if (baseline.Traces().empty() || other.Traces().empty()) return;
  comparison.changes = CompareTraces(baseline.Traces(), other.Traces());
  if (other.timed_by_profile && comparison.changes->is_noise.value_or(false)) comparison.grown_phase.reset();
  for (const WorkChange& change : comparison.changes->work) {
    const auto [before, after] = change.calls;
    if (change.kind != WorkKind::kCopy || !Contains(change.name, " to ") || std::abs(after - before) < 1 ||
        Near(before, after, kManyMoreCalls))
      continue;
    comparison.differences.push_back(
        {fmt::format("{} copies", change.name), FormatNumber(before), FormatNumber(after), true});
  }
}

// Where evaluation or a long warm-up sets two runs apart, their steps alone would mislead.
void CountWholeRuns(const RunAnalysis& baseline, const RunAnalysis& other, Comparison& comparison) {
  if (!baseline.time || !other.time) return;
  const double factor = WholePaceOf(baseline).factor / WholePaceOf(other).factor;
  if (Near(factor, 1, kSmallestRealSlowdown)) return;
  *comparison.speedup *= factor;
  if (comparison.efficiency) *comparison.efficiency *= factor;
  comparison.method += ", over the whole run";
}

Gate JudgeWithRepeats(const Study& study, std::array<std::vector<Run>, 2> repeats, double threshold) {
  std::deque<RunAnalysis> analysed;
  std::array<Side, 2> sides;
  for (size_t side = 0; side < sides.size(); ++side) {
    sides[side] = {&study.runs[side]};
    for (Run& run : repeats[side]) {
      const RunAnalysis& repeat = analysed.emplace_back(Analyze(std::move(run)));
      if (IsRepeat(repeat, study.runs[side])) sides[side].push_back(&repeat);
    }
  }
  return Judge(sides[0], sides[1], threshold);
}

void Compare(Study& study, size_t baseline) {
  bool has_told_why = false;
  for (size_t other = 0; other < study.runs.size(); ++other) {
    if (other == baseline) continue;
    const RunAnalysis& a = study.runs[baseline];
    const RunAnalysis& b = study.runs[other];
    if (AreAttemptsOfOneJob(a, b)) continue;
    Comparison comparison{.baseline = baseline, .other = other, .differences = FindDifferences(a, b)};
    const std::optional<std::string_view> unlike = study.sides_named ? std::nullopt : WhyUnlike(a, b, false);
    if (unlike && a.IsTimed() && b.IsTimed() && !b.IsTableRow() && !std::exchange(has_told_why, true)) {
      study.decisions.push_back(fmt::format(
          "The speeds of {} and {} are not compared, since {}; `compare` does it anyway.", a.name, b.name, *unlike));
    }
    if (const std::optional<Speedup> speedup = unlike ? std::nullopt : MeasureSpeedup(a, b)) {
      comparison.speedup = speedup->ratio;
      comparison.efficiency = speedup->efficiency;
      comparison.method = speedup->method;
      if (study.sides_named) CountWholeRuns(a, b, comparison);
    }
    if (!unlike && !a.IsDisputed() && !b.IsDisputed()) FindGrownPhase(a, b, comparison);
    AddTraceChanges(a, b, comparison);
    if (comparison.speedup || study.sides_named || a.IsTimed() == b.IsTimed() || !b.IsTableRow())
      study.comparisons.push_back(comparison);
  }
  std::stable_partition(study.comparisons.begin(), study.comparisons.end(),
                        [](const Comparison& comparison) { return comparison.speedup.has_value(); });
}

}  // namespace

const Hang* Study::FindWatchedHang() const {
  const auto run =
      std::ranges::find_if(runs, [](const RunAnalysis& own) { return own.hang && own.hang->idle_seconds; });
  return run == runs.end() ? nullptr : &*run->hang;
}

std::vector<std::reference_wrapper<const RunAnalysis>> Study::PeersOf(const RunAnalysis& run) const {
  if (runs.size() <= kMostRunsComparedInPairs) return {runs.begin(), runs.end()};
  const size_t first = IndexOf(run) - std::min(IndexOf(run), kNeighbours);
  const size_t end = std::min(runs.size(), IndexOf(run) + kNeighbours + 1);
  std::vector<std::reference_wrapper<const RunAnalysis>> peers(&runs[first], runs.data() + end);
  if (baseline < first || baseline >= end) peers.emplace_back(runs[baseline]);
  return peers;
}

Study MakeStudy(RunSet inputs, double threshold) {
  Study study;
  study.machine = std::move(inputs.machine);
  study.decisions = std::move(inputs.decisions);
  study.sides_named = inputs.sides_named;
  study.runs.reserve(inputs.runs.size());
  for (Run& run : inputs.runs) study.runs.push_back(Analyze(std::move(run)));
  if (study.runs.size() > kMostRunsComparedInPairs) {
    study.decisions.push_back(fmt::format(
        "There are over {} runs, so each was compared only with the baseline and its {} nearest neighbours.",
        kMostRunsComparedInPairs, 2 * kNeighbours));
  }
  study.baseline = study.sides_named ? 0 : ChooseBaseline(study.runs);
  Compare(study, study.baseline);
  for (const Comparison& comparison : study.comparisons) {
    study.runs[comparison.other].comparison = &comparison;
    study.runs[comparison.other].slowdown = FindSlowdown(comparison);
  }
  for (RunAnalysis& run : study.runs) run.scaling_loss = FindScalingLoss(study, run);
  if (study.sides_named) study.gate = JudgeWithRepeats(study, std::move(inputs.repeats), threshold);
  return study;
}

}  // namespace paceline
