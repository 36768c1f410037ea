#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "simulator/buckets.h"
#include "simulator/workload.h"

// A bucket starts when the last rank has it ready and the link is free, and lasts its latency plus its bytes over the
// link's rate. Each step is replayed by itself, since a slow rank disappears in an average.

namespace paceline {

struct Cluster {
  int ranks = 1;
  double seconds_per_byte = 0;  // Of gradient, all-reduced among all ranks.
  double latency_seconds = 0;   // Of each bucket.
  double bucket_bytes = kDefaultBucketBytes;
  double inside_seconds_per_byte = 0;  // Of the path inside a host, which no method shortens.
  double wire_share = 1;               // Of those bytes, that a method other than DDP's own really sends.
  double codec_seconds_per_byte = 0;   // For a job that computes on the CPU.
};

// The time of each of the workload's cycles. Ranks that were not recorded borrow the times of other cycles.
std::vector<double> Replay(const Workload& workload, const Cluster& cluster);
double MeanStepSeconds(const Workload& workload, const Cluster& cluster);

// The cluster with the rate at which every second cycle, from the first, takes as long as it really did.
Cluster FitRate(const Workload& workload, Cluster cluster);

// The recorded run, explained by one rate.
struct Calibration {
  Cluster cluster;
  double error;  // The median relative error of a step, over the half of the steps that the rate was not fitted to.
};
// Empty with too few cycles.
std::optional<Calibration> Calibrate(const Workload& workload, double bucket_bytes, double wire_share = 1);

}  // namespace paceline
