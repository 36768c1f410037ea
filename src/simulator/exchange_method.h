#pragma once

#include "model/exchange.h"
#include "simulator/replay.h"

// What each method of exchange costs, and which to take. `predict`, the checks and the training process all ask here.

namespace paceline {

struct JobShape {
  int hosts = 2;
  int ranks = 2;
  double value_bytes = 4;  // Of one gradient value.
  double small_share = 0;  // Of the values, in tensors that always cross exactly.
};

double SmallShare(const GradientLayout& layout, double value_bytes);

// The bucket size that `--fix` gives a model with this many bytes of gradients.
double OverlapBucketBytes(double gradient_bytes);

// The bytes that leave each host, over those of DDP's own all-reduce.
double WireShare(Method method, const JobShape& shape);

Cluster WithMethod(Cluster cluster, Method method, const JobShape& shape);

// The method with the most bits that is nearly as fast as any with `fewest_bits` or more.
Method ChooseMethod(const Workload& workload, const Cluster& cluster, const JobShape& shape, int fewest_bits);

// What `paceline run` would settle on under this option.
Method MethodUnder(Compression compression, const Workload& workload, const Cluster& cluster, const JobShape& shape);

}  // namespace paceline
