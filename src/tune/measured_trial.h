#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/study.h"
#include "model/report.h"

namespace paceline {

// What a trial's recordings show.
struct MeasuredTrial {
  Study study;
  Report report;
  std::map<int, std::vector<double>> losses;  // Of each rank's first backwards.
  std::map<std::string, std::string> job;     // What tells rank 0's job from another.
  bool draws = false;                         // The data set draws random numbers.

  const RunAnalysis& run() const { return study.runs[0]; }
  // With its stalls, such as those at an epoch's start.
  double StepSeconds() const;
};

// Throws Error, whose text completes "the trial is lost, since ...".
std::shared_ptr<MeasuredTrial> ReadTrial(const std::filesystem::path& folder);

// The first exception in a trial's recordings and output; empty if there is none.
std::string FindException(const std::filesystem::path& folder);

// The mean difference between the losses that both have, over the mean loss. Empty if they have none in common.
std::optional<double> LossDifference(const MeasuredTrial& a, const MeasuredTrial& b);

}  // namespace paceline
