#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/forecast.h"
#include "model/group_traffic.h"
#include "simulator/replay.h"
#include "simulator/shard_plan.h"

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

// The same for a job that shards or splits its model.
struct KnownSplitRun {
  std::string name;
  std::vector<GroupTraffic> groups;
  double step_seconds = 0;
  double transfer_seconds = 0;  // The part of the step in collectives; 0 if it is not known.
  int ranks = 1;
  int hosts = 1;
  bool may_overlap = false;           // Its collectives may run beside its computing.
  std::optional<ShardedModel> model;  // If `--fix` covers the job.
};

struct Plan {
  int hosts = 2;
  int ranks_per_host = 1;
  double bits_per_second = 1e9;  // The link's nominal rate.
  std::string backend = "nccl";
  Compression compression = Compression::kNone;
  bool fixes = false;  // Set under `--compress` too.
};

// The plan's step time, with alternatives, for the same batch on each rank.
Forecast MakeForecast(const KnownRun& known, const Plan& plan);
Forecast MakeForecast(const KnownSplitRun& known, const Plan& plan);
// The plan with no figures, and why.
Forecast Withhold(const Plan& plan, std::string reason);

}  // namespace paceline
