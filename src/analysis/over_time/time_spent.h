#pragma once

#include <optional>

#include "model/history.h"

namespace paceline {

struct RunAnalysis;

// By the first rank's clock. Absent without a recording, since a log does not cover its whole run.
std::optional<TimeSpent> TimeSpentBy(const RunAnalysis& run);

}  // namespace paceline
