#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/run_analysis.h"
#include "model/report.h"

namespace paceline {

// Everything that the checks may look at.
// Its runs point into it, so it can be moved but not copied.
struct Study {
  Study() = default;
  Study(Study&&) = default;

  std::vector<RunAnalysis> runs;
  Facts machine;
  size_t baseline = 0;
  std::vector<Comparison> comparisons;
  std::vector<std::string> decisions;
  bool sides_named = false;  // The user said which run is the baseline.
  std::optional<Gate> gate;  // Then there is one.

  // The runs to measure `run` against: all of them, or in a large study its neighbours and the baseline.
  std::vector<std::reference_wrapper<const RunAnalysis>> PeersOf(const RunAnalysis& run) const;
  // The first hang in which the processes themselves were seen; null if there is none.
  const Hang* FindWatchedHang() const;
  size_t IndexOf(const RunAnalysis& run) const { return &run - runs.data(); }
};

Study MakeStudy(RunSet inputs, double threshold = kDefaultThreshold);

}  // namespace paceline
