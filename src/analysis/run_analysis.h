#pragma once

#include <optional>

#include "model/layout.h"
#include "model/outcome.h"
#include "model/run.h"

namespace paceline {

// A run with all that follows from its facts, whichever source gave them. It is computed once, and checks only read it.
struct RunAnalysis : Run {
  Outcome outcome;
  Parallelism parallelism;
  std::optional<MatchedRanks> matched;  // Of its traces.
};

RunAnalysis Analyze(Run observed);

}  // namespace paceline
