#include "ingest/last_words.h"

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"
#include "model/ending_hints.h"

namespace paceline {
namespace {

constexpr int64_t kFewestLines = 3;
constexpr int64_t kFewestPasses = 4;  // One epoch may have bars for training, validation and a test.

// By a line such as `Epoch [9/10]`.
std::optional<int> EpochsLeft(const Series& loop) {
  static const Pattern epochs(R"((?i)epoch\W{0,3}(\d+) ?(?:/|of) ?(\d+))");
  const auto match = epochs.Find(loop.last_source().text);
  return match ? std::optional(match->Int(2) - match->Int(1)) : std::nullopt;
}

bool IsAtLastStep(const Series& loop) {
  const std::vector<Sample>& samples = loop.samples();
  const ProgressFigures& last = samples.back().figures;
  if (EpochsLeft(loop) != 0) return false;
  if (last.step) return last.total > 0 && last.step >= last.total;
  return last.epoch && samples.front().figures.epoch &&
         loop.lines() <= *last.epoch - *samples.front().figures.epoch + 1;
}

// Words that a script prints after each epoch would have come before, had there been several.
bool CoversWholeJob(const Series& loop) {
  static const Pattern minutes_to_go(R"((?i)\beta\W+(?:0*[1-9]|0+:0*[1-9]\d*:\d\d))");
  if (minutes_to_go.Matches(loop.last_source().text)) return false;
  const Sample& first = loop.samples().front();
  const Sample& last = loop.samples().back();
  if (EpochsLeft(loop) > 1 || last.figures.step.value_or(0) + loop.steps_per_line() < last.figures.total) return false;
  if (first.figures.epoch && last.figures.epoch) return *last.figures.epoch >= *first.figures.epoch + 2;
  if (last.pass > 0) return last.pass >= kFewestPasses;
  return loop.statistic() != Statistic::kBarRate && !Contains(Lower(loop.last_source().text), "epoch");
}

// Rank 0 may save its model and then wait for ever for the others.
bool MayHavePeers(const Facts& facts) {
  return facts.Value(Measure::kWorldSize) > 1 || !facts.Of<Member>().empty() ||
         !facts.All({EventKind::kGroupUp, EventKind::kNcclActive, EventKind::kLauncherBanner}).empty();
}

}  // namespace

bool StepsBearOut(const Event& hint, int64_t line, const std::vector<Series>& series, const Facts& facts) {
  if (Is(hint, Hint::kLeavesLoop))
    return std::ranges::any_of(series,
                               [](const Series& own) { return Contains(own.last_source().text, "eta: 0:00:00"); });
  const auto goes_on = [&](const Series& own) { return own.last_source().line >= line; };
  const auto loop = std::ranges::max_element(series, {}, &Series::lines);
  if (loop == series.end() || loop->lines() < kFewestLines || std::ranges::any_of(series, goes_on)) return false;
  return Is(hint, Hint::kClosingWords) ? CoversWholeJob(*loop) : IsAtLastStep(*loop) && !MayHavePeers(facts);
}

}  // namespace paceline
