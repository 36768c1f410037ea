#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/history.h"

namespace paceline {

struct RunAnalysis;

// All of a run's episodes of one kind.
struct Recurrence {
  double count = 0;
  double seconds = 0;
  double share = 0;              // Of the time from the first step to the last.
  std::optional<double> period;  // In steps, if they keep one.
  std::vector<double> steps;     // The latest, counted from 1.
  std::vector<int> ranks;        // That the others wait for. Empty if all stop alike.
  std::string_view phase;        // Completes "The time goes ...". Empty if the input has no phases.
  bool is_in_data = false;
  bool is_in_communication = false;
  bool shares_steps = false;         // A log shows both saving and evaluating in them, and not which took the time.
  bool goes_on_after_steps = false;  // One more came after the last step.
  Episode longest;                   // Of a rank that is to blame.
};

// What interrupted a run's steps, with the ranks' accounts held against each other.
struct Episodes {
  bool is_recorded = false;
  std::array<Recurrence, kEpisodeKinds> kinds;
  std::vector<Episode> latest;  // Of the first rank, in order.

  const Recurrence& Of(EpisodeKind kind) const { return kinds[static_cast<size_t>(kind)]; }
};

std::optional<Episodes> EpisodesOf(const RunAnalysis& run);

}  // namespace paceline
