#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/history.h"

namespace paceline {

struct RunAnalysis;

// A running job that has made no step for many times as long as one takes.
struct Pause {
  double seconds = 0;
  bool is_busy = false;               // Some rank saves, evaluates, or goes on through batches.
  std::vector<int> culprits;          // That the others wait for.
  std::optional<StackSample> sample;  // Of the first culprit, or else of the first rank. A rank may give none.
  std::vector<Source> evidence;
};

std::optional<Pause> FindPause(const RunAnalysis& run);

}  // namespace paceline
