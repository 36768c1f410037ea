#pragma once

#include <string>
#include <vector>

#include "model/rank_state.h"

// What the watchdog of one `paceline run` saw of its ranks. docs/formats.md has the file that it is read from.

namespace paceline {

struct Watch {
  std::string launch;
  std::string job;
  std::string master;
  bool is_stall = false;     // Else it was taken when the command ended.
  bool is_declared = false;  // No rank on any host was making progress.
  bool was_interrupted = false;
  double idle_seconds = 0;
  std::vector<RankState> ranks;
  Source source;
};

}  // namespace paceline
