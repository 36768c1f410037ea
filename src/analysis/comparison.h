#pragma once

#include <optional>
#include <vector>

#include "analysis/run_analysis.h"
#include "model/report.h"

namespace paceline {

// A restart is no change of set-up, and its first steps are slow again.
bool AreAttemptsOfOneJob(const RunAnalysis& a, const RunAnalysis& b);
// Empty where the two runs have no measure of speed in common, or where one's is disputed.
std::optional<Speedup> MeasureSpeedup(const RunAnalysis& baseline, const RunAnalysis& other);

// Those that bear on speed come first.
std::vector<Difference> FindDifferences(const RunAnalysis& baseline, const RunAnalysis& other);

// The run with the fewest ranks, then the older versions, then the first. Timed runs are preferred.
size_t ChooseBaseline(const std::vector<RunAnalysis>& runs);

// Whether `a` is known to use older versions than `b`.
bool IsOlder(const RunAnalysis& a, const RunAnalysis& b);

// How many times an epoch goes through the data set, where its size is known.
std::optional<double> PassesPerEpoch(const RunAnalysis& run);

// Whether it makes two runs unlike in their work or their hardware, so that a longer step is no regression.
bool ChangesTheWork(const Difference& difference);

}  // namespace paceline
