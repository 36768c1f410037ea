#include "analysis/layout.h"

namespace paceline {

Parallelism LayoutOf(const Run& run) {
  for (const Fact<Recording>& recording : run.facts.Of<Recording>()) {
    if (!recording.value.sharding.empty())
      return {.strategy = Strategy::kSharded, .name = recording.value.sharding, .source = recording.source};
    if (recording.value.total.exchanges > 0) {
      return {.strategy = Strategy::kDataParallel,
              .name = "DDP",
              .layout = ParallelLayout{.replicate = run.world_size.value_or(1)},
              .source = recording.source};
    }
  }
  return {};
}

}  // namespace paceline
