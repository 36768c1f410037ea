#pragma once

#include <optional>

#include "analysis/run_analysis.h"
#include "model/live_status.h"

namespace paceline {

// Absent for a run with no recording.
std::optional<LiveStatus> LiveStatusOf(const RunAnalysis& run);

}  // namespace paceline
