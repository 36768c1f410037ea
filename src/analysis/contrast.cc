#include "analysis/contrast.h"

#include <algorithm>

#include "analysis/likeness.h"

namespace paceline {
namespace {

bool ShareTable(const RunAnalysis& a, const RunAnalysis& b) {
  return a.IsTableRow() && b.IsTableRow() && a.label->table_line == b.label->table_line;
}

// A table may hold a series for each precision or each kind of GPU, and a row belongs with its own.
bool DifferInKind(const RunAnalysis& a, const RunAnalysis& b) {
  return std::ranges::any_of(a.facts.Of<Setting>(), [&](const Fact<Setting>& setting) {
    return b.facts.Value(setting.value.key) != setting.value.value;
  });
}

bool IsSmaller(const RunAnalysis& reference, const RunAnalysis& run) {
  if (reference.world_size && run.world_size && reference.world_size != run.world_size)
    return reference.world_size < run.world_size;
  return reference.hosts && run.hosts && reference.hosts < run.hosts;
}

}  // namespace

std::optional<Contrast> FindScalingLoss(const Study& study, const RunAnalysis& run) {
  std::optional<Contrast> worst;
  for (const RunAnalysis& reference : study.PeersOf(run)) {
    const std::optional<Speedup> speedup = IsSmaller(reference, run) && !WhyUnlike(reference, run, study.sides_named)
                                               ? MeasureSpeedup(reference, run)
                                               : std::nullopt;
    if (!speedup) continue;
    const bool is_traced = !run.facts.Of<SharedTrace>().empty() && !reference.facts.Of<SharedTrace>().empty();
    if (is_traced && run.facts.Value(kGpuModel) != reference.facts.Value(kGpuModel)) continue;
    // Tables that count only hosts have as many ranks on each.
    const double efficiency =
        speedup->efficiency ? *speedup->efficiency : speedup->ratio * *reference.hosts / *run.hosts;
    const Contrast contrast{&reference, *speedup, 1 - efficiency};
    const auto order = [&](const Contrast& c) {
      const bool shares_table = ShareTable(*c.reference, run);
      return std::tuple(shares_table, shares_table && !DifferInKind(*c.reference, run), c.lost_share);
    };
    if (!worst || order(contrast) > order(*worst)) worst = contrast;
  }
  return worst;
}

std::optional<Contrast> ControlledLoss(const Study& study, const RunAnalysis& run,
                                       const std::function<bool(const RunAnalysis&)>& is_control) {
  std::optional<Contrast> closest;
  size_t fewest_differences = 0;
  for (const RunAnalysis& control : study.PeersOf(run)) {
    if (&control == &run || IsSmaller(control, run) || IsSmaller(run, control) || !is_control(control)) continue;
    const std::optional<Speedup> speedup = MeasureSpeedup(control, run);
    if (!speedup || (!study.sides_named && WhyUnlike(control, run, false))) continue;
    const size_t differences = FindDifferences(control, run).size();
    if (closest && differences >= fewest_differences) continue;
    closest = {&control, *speedup, 1 - speedup->ratio};
    fewest_differences = differences;
  }
  return closest;
}

const TraceChanges* FindSlowdown(const Comparison& comparison) {
  const std::optional<TraceChanges>& changes = comparison.changes;
  if (!changes || !comparison.speedup || changes->is_noise.value_or(false)) return nullptr;
  const bool is_slower = changes->Slowdown() > kSmallestRealSlowdown * changes->steps[1].duration;
  return is_slower && std::ranges::none_of(comparison.differences, ChangesTheWork) ? &*changes : nullptr;
}

}  // namespace paceline
