#pragma once

#include <functional>
#include <optional>

#include "analysis/comparison.h"
#include "analysis/study.h"

namespace paceline {

// Below this efficiency, throughput is far from linear; healthy data parallelism reaches 0.8 or more.
constexpr double kPoorEfficiency = 0.65;
// Two runs of one job differ by less than this.
constexpr double kSmallestRealSlowdown = 0.07;

// Against the run with fewer ranks or hosts that it falls furthest short of.
std::optional<Contrast> FindScalingLoss(const Study& study, const RunAnalysis& run);
// Against a run of the same size for which `is_control` holds, such as one with an option switched off.
std::optional<Contrast> ControlledLoss(const Study& study, const RunAnalysis& run,
                                       const std::function<bool(const RunAnalysis&)>& is_control);
// Its changes, if they show that the same work got slower beyond noise. Else null.
const TraceChanges* FindSlowdown(const Comparison& comparison);

}  // namespace paceline
