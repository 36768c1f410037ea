#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/progress.h"

namespace paceline {

struct RankStatus {
  int rank = 0;
  std::string host;
  PhaseSeconds seconds;  // Of the latest steps.
  std::optional<double> host_bytes;
  std::optional<double> device_bytes;
};

struct LinkUse {
  std::string host;
  double bits_per_second = 0;  // That it sends.
};

// What a recorded job is doing now.
struct LiveStatus {
  double steps = 0;
  double idle_seconds = 0;
  std::optional<double> recent_seconds;  // Of a step.
  std::optional<double> earlier_seconds;
  std::optional<double> eta_seconds;
  bool eta_is_of_epoch = false;
  std::vector<RankStatus> ranks;
  std::vector<LinkUse> links;
};

}  // namespace paceline
