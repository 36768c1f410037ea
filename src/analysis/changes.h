#pragma once

#include <span>

#include "model/trace.h"

namespace paceline {

// What differs between the mean steps of two sets of ranks, neither of them empty.
TraceChanges CompareTraces(std::span<const Trace* const> baseline, std::span<const Trace* const> other);

}  // namespace paceline
