#pragma once

#include <optional>
#include <span>

#include "model/trace.h"

namespace paceline {

// Matches the ranks' collectives by step, group, operation and order. All ranks leave a collective together, so the
// shortest of their times in it is the transfer and the rest is waiting: no common clock is needed.
// Empty with fewer than two ranks, or nothing to match.
std::optional<MatchedRanks> MatchRanks(std::span<const Trace* const> traces);

}  // namespace paceline
