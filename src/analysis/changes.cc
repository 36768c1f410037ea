#include "analysis/changes.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/statistics.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr double kStandardErrors = 2.5;  // More than 2, since there are seldom more than a few steps.
constexpr double kSameShare = 0.03;      // Two runs differ by this even when each is steady.
constexpr size_t kMostChanges = 200;

struct Tally {
  WorkChange change;
  double variance = 0;
  // By the line without its number, which moves when a script is edited.
  std::map<std::string, std::pair<std::string_view, double>> lines;
};

void Add(std::span<const Trace* const> traces, size_t side,
         std::map<std::pair<WorkKind, std::string_view>, Tally>& tallies) {
  const auto ranks = static_cast<double>(traces.size());
  for (const Trace* trace : traces) {
    for (const NameTotal& total : trace->totals) {
      Tally& tally = tallies.try_emplace({total.kind, total.name}, Tally{{total.kind, total.name}}).first->second;
      tally.change.calls[side] += total.calls / ranks;
      tally.change.seconds[side] += total.seconds / ranks;
      tally.variance += total.variance / ranks;  // Ranks move in step, so their noise does not average out.
      if (total.line.empty() || trace != traces[0]) continue;
      auto& [line, growth] = tally.lines[std::string(Before(total.line, "(")).append(After(total.line, ")"))];
      line = total.line;
      growth += side == 0 ? -total.seconds : total.seconds;
    }
  }
}

std::optional<bool> IsNoise(const Trace& baseline, const Trace& other, const TraceChanges& changes) {
  if (baseline.steps.size() < 2 || other.steps.size() < 2) return std::nullopt;
  double variance = 0;
  for (const Trace* trace : {&baseline, &other}) {
    std::vector<double> seconds;
    for (const StepTimes& step : trace->steps) seconds.push_back(step.duration);
    variance += VarianceOfMean(seconds);
  }
  return std::abs(changes.Slowdown()) <=
         std::max(kStandardErrors * std::sqrt(variance), kSameShare * changes.steps[0].duration);
}

}  // namespace

TraceChanges CompareTraces(std::span<const Trace* const> baseline, std::span<const Trace* const> other) {
  TraceChanges changes{.steps = {MeanStep(baseline), MeanStep(other)}};
  changes.is_noise = IsNoise(*baseline[0], *other[0], changes);
  std::map<std::pair<WorkKind, std::string_view>, Tally> tallies;
  Add(baseline, 0, tallies);
  Add(other, 1, tallies);
  const auto has_stacks = [](const Trace* trace) {
    return std::ranges::count(trace->totals, WorkKind::kPython, &NameTotal::kind) > 0;
  };
  const bool compares_python = has_stacks(baseline[0]) && has_stacks(other[0]);
  for (auto& [key, tally] : tallies) {
    WorkChange& change = tally.change;
    if (change.kind == WorkKind::kPython && !compares_python) continue;
    const double size = std::abs(change.Growth());
    change.is_noise = Near(change.calls[0], change.calls[1], kSameShare) &&
                      size <= std::max(kStandardErrors * std::sqrt(tally.variance), kSameShare * change.seconds[0]);
    const auto share = [&](const auto& entry) { return entry.second.second * change.Growth(); };
    if (!tally.lines.empty()) change.line = std::ranges::max_element(tally.lines, {}, share)->second.first;
    changes.work.push_back(change);
  }
  std::ranges::stable_sort(changes.work, {}, [](const WorkChange& change) {
    return std::pair(change.is_noise, -std::abs(change.Growth()));
  });
  changes.work.resize(std::min(changes.work.size(), kMostChanges));
  return changes;
}

const WorkChange* LargestGrowth(const TraceChanges& changes) {
  const auto grown = std::ranges::find_if(changes.work, [](const WorkChange& change) {
    return !change.is_noise && change.Growth() > 0 && change.kind != WorkKind::kCollective;
  });
  return grown == changes.work.end() ? nullptr : &*grown;
}

}  // namespace paceline
