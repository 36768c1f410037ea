#pragma once

#include <span>

#include "model/trace.h"

namespace paceline {

// What differs between the mean steps of two sets of ranks, neither of them empty.
TraceChanges CompareTraces(std::span<const Trace* const> baseline, std::span<const Trace* const> other);

// The first of the changes that grew, other than waiting for collectives. Null if there is none.
const WorkChange* LargestGrowth(const TraceChanges& changes);

}  // namespace paceline
