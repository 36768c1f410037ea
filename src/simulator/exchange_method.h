#pragma once

#include <utility>

#include "model/exchange.h"
#include "simulator/replay.h"

// What each method of exchange costs, and which to take. `predict`, the checks and the training process all ask here.

namespace paceline {

// From this rate on, an all-reduce among CPUs is held up by their own work rather than by the link.
constexpr double kCpuBoundBytesPerSecond = 5e8;

struct JobShape {
  int hosts = 2;
  int ranks = 2;
  double value_bytes = 4;  // Of one gradient value.
  double small_share = 0;  // Of the values, in tensors that always cross exactly.
};

double SmallShare(const GradientLayout& layout, double value_bytes);

// The bucket size that `--fix` gives a model with this many bytes of gradients.
double OverlapBucketBytes(double gradient_bytes);

// Whether a job that computes on CPUs gains by those buckets, where an all-reduce runs at this rate. On a fast link
// they only interrupt backward.
bool OverlapPaysOnCpus(double gradient_bytes, double bytes_per_second);

// The bytes that leave each host, over those of DDP's own all-reduce.
double WireShare(Method method, const JobShape& shape);

Cluster WithMethod(Cluster cluster, Method method, const JobShape& shape);

// The method with the most bits that is nearly as fast as any with `fewest_bits` or more.
Method ChooseMethod(const Workload& workload, const Cluster& cluster, const JobShape& shape, int fewest_bits);

// The method that `paceline run` would settle on under this option, and the cluster with it and with its buckets.
std::pair<Method, Cluster> UnderFix(Compression compression, const Workload& workload, Cluster cluster,
                                    const JobShape& shape);

}  // namespace paceline
