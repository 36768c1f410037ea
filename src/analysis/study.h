#pragma once

#include <string>
#include <vector>

#include "analysis/run.h"
#include "analysis/segmenter.h"
#include "analysis/standstill.h"
#include "model/report.h"

namespace paceline {

// Everything that the checks may look at.
struct Study {
  std::vector<Run> runs;
  Facts machine;
  std::vector<Standstill> standstills;  // They point into the watches of `machine`, which its copies share.
  std::vector<Comparison> comparisons;
  std::vector<std::string> decisions;
  bool sides_named = false;  // The user said which run is the baseline.

  size_t IndexOf(const Run& run) const { return &run - runs.data(); }
};

// `flags` holds what the user gave on the command line.
Study MakeStudy(Observations observations, const Facts& flags);
// Compares the main run of each side, with `baseline` first.
Study MakeStudy(Observations baseline, Observations other, const Facts& flags);

RunSummary Summarize(const Run& run);

}  // namespace paceline
