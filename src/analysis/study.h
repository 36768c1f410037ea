#pragma once

#include <string>
#include <vector>

#include "analysis/run_analysis.h"
#include "analysis/standstill.h"
#include "model/report.h"

namespace paceline {

// Everything that the checks may look at.
struct Study {
  std::vector<RunAnalysis> runs;
  Facts machine;
  std::vector<Standstill> standstills;  // They point into the watches of `machine`, which its copies share.
  std::vector<Comparison> comparisons;
  std::vector<std::string> decisions;
  bool sides_named = false;  // The user said which run is the baseline.

  size_t IndexOf(const RunAnalysis& run) const { return &run - runs.data(); }
};

Study MakeStudy(RunSet inputs);

}  // namespace paceline
