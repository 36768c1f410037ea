#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "model/chart_data.h"
#include "model/fact.h"

// A recording holds each phase's length, and the moments of the gradients and of the end of backward. The phases are
// laid out around those in their usual order. Hosts share no clock, but ranks leave an exchange together.

namespace paceline {

using RecordedRanks = std::vector<const Fact<Recording>*>;

// The step of median length, from 0.
std::optional<StepTimeline> TypicalStep(const RecordedRanks& ranks, double bucket_bytes);
// Every step that was recorded singly, on one clock that starts at 0. Stretches that were only summed are gaps.
void ForEachStep(const RecordedRanks& ranks, double bucket_bytes,
                 const std::function<void(const StepTimeline&)>& visit);

}  // namespace paceline
