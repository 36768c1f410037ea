#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/source.h"
#include "model/trace.h"

namespace paceline {

struct RunAnalysis;

// The ranks that the others wait for, step after step. The figures are those of the slowest, in a typical step.
struct Stragglers {
  std::vector<int> ranks;
  int slowest = 0;
  std::string host;           // Empty if unknown.
  std::string_view activity;  // Completes "it spends 2 s ...".
  double own_seconds = 0;     // Less than the others' where the activity is waiting.
  double usual_seconds = 0;
  std::optional<WorkChange> largest_work;  // Of what it does and the others do not.
  bool waits_for_data = false;
  double lost_share = 0;
  std::vector<Source> evidence;
};

std::optional<Stragglers> FindStragglers(const RunAnalysis& run);

}  // namespace paceline
