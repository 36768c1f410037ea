#pragma once

#include <optional>

#include "model/history.h"

namespace paceline {

struct RunAnalysis;

// The part of an ordinary step that lies outside all phases, on the rank that has least of it.
struct LoopTime {
  double seconds = 0;
  double step_seconds = 0;
  double steps = 0;
  double samples = 0;
  double samples_at_line = 0;
  std::optional<StackSample> line;  // That most samples found.
  Source source;
};

std::optional<LoopTime> LoopTimeOf(const RunAnalysis& run);

}  // namespace paceline
