#pragma once

#include <optional>
#include <vector>

#include "model/source.h"

namespace paceline {

struct RunAnalysis;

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
