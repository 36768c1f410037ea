#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/source.h"

namespace paceline {

struct RunAnalysis;

// Steps that became slower, and stayed so.
struct Slowing {
  double early_seconds = 0;
  double late_seconds = 0;
  double first_step = 0;  // At which the change begins, counted from 1.
  double last_step = 0;
  bool is_sudden = false;
  double lost_share = 0;   // Of the run, against its early pace.
  std::string_view phase;  // That grew most. Empty if the input has no phases.
  bool waits_for_cpu = false;
  std::vector<int> ranks;  // Empty if all slowed alike.
};

std::optional<Slowing> FindSlowing(const RunAnalysis& run);

// Memory that grew all along the run, and still does.
struct MemoryGrowth {
  bool is_on_device = false;
  std::vector<int> ranks;  // Empty if it grows on all. The figures are those of the one with least time left.
  double first_bytes = 0;
  double last_bytes = 0;
  double bytes_per_step = 0;
  double steps = 0;
  std::optional<double> seconds_left;
  Source source;
};

std::optional<MemoryGrowth> FindMemoryGrowth(const RunAnalysis& run);

}  // namespace paceline
