#pragma once

#include <optional>
#include <vector>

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

// Ranks that are late in turn. The figures are of forward and backward, in one step.
struct UnevenWork {
  double lost_seconds = 0;  // By which the slowest rank exceeds the mean of all.
  double step_seconds = 0;
  double light_seconds = 0;  // A tenth of the batches take less.
  double heavy_seconds = 0;  // A tenth take more.
  double steps = 0;
  double worst_step = 0;  // Counted from 1.
  int worst_rank = 0;
  double worst_seconds = 0;
  double least_seconds = 0;  // Of any rank, in that step.
  std::vector<Source> evidence;
};

std::optional<UnevenWork> UnevenWorkOf(const RunAnalysis& run);

}  // namespace paceline
