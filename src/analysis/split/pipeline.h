#pragma once

#include <optional>
#include <vector>

#include "model/source.h"

namespace paceline {

struct RunAnalysis;

// How busy the stages of a recorded pipeline are. Times are of a mean step.
struct Pipeline {
  struct Stage {
    std::vector<int> ranks;
    double busy_seconds = 0;  // Outside the optimizer, the loader, and the waits for other stages.
  };

  std::vector<Stage> stages;
  size_t heaviest = 0;
  double micro_batches = 1;  // Where a rank holds several parts of the model, those of all its parts.
  // What the mean stage waits for others, and the parts of that which the schedule explains.
  double waiting_seconds = 0;
  double bubble_seconds = 0;  // While the pipeline fills and drains.
  double uneven_seconds = 0;  // For the heaviest stage.
  std::vector<Source> evidence;

  double MeanBusySeconds() const;
  double TransferSeconds() const;
};

std::optional<Pipeline> PipelineOf(const RunAnalysis& run);

}  // namespace paceline
