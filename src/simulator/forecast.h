#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/forecast.h"
#include "simulator/replay.h"

namespace paceline {

// The run that a forecast starts from.
struct KnownRun {
  Workload workload;
  std::vector<Workload> extremes;  // Where the workload is assumed: the kindest and the hardest that it could be.
  int ranks = 1;
  int hosts = 1;
  double bucket_bytes = kDefaultBucketBytes;
  double value_bytes = 4;
  double wire_share = 1;   // Of the method that it ran with.
  bool uses_tree = false;  // NCCL is told to, in place of a ring.
};

struct Plan {
  int hosts = 2;
  int ranks_per_host = 1;
  double bits_per_second = 1e9;  // The link's nominal rate.
  std::string backend = "nccl";
  Compression compression = Compression::kNone;
};

// The plan's step time, with alternatives, for the same batch on each rank.
Forecast MakeForecast(const KnownRun& known, const Plan& plan);
// The plan with no figures, and why.
Forecast Withhold(const Plan& plan, std::string reason);

}  // namespace paceline
