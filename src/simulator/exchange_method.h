#pragma once

#include <array>
#include <bitset>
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

// Which rows of kMethods may be used.
using MethodSet = std::bitset<kMethods.size()>;

// Those that the option allows, and that send fewer bytes than the one above them.
MethodSet UsefulMethods(Compression compression, const JobShape& shape);

// The error of an exchange over the standard error of the ranks' mean gradient. `noise_share` is the squared standard
// error over the mean's square: 1 if the ranks' gradients have nothing in common, and 0 if they are the same.
double ErrorShare(double error_variance, double noise_share, int hosts);

// `auto` takes up a method only below this part of its limit, so that the next measurement does not undo that.
constexpr double kEntryMargin = 0.8;

// By this share must fewer bits shorten the step. Leaving the exact sums takes more than dropping further bits.
double WorthwhileGain(Method from);

// The step under each method, by its row.
using MethodSeconds = std::array<double, kMethods.size()>;
MethodSeconds PredictMethods(const Workload& workload, const Cluster& cluster, const JobShape& shape);

// The one with the most bits, among those that no other beats by a worthwhile gain.
Method ChooseMethod(const MethodSeconds& seconds, MethodSet methods);

// The method that `paceline run` would settle on under this option, and the cluster with it and with its buckets.
// Nothing but a run shows how the ranks' gradients differ, so `auto` is taken to go down to `fewest` at most.
std::pair<Method, Cluster> UnderFix(Compression compression, const Workload& workload, Cluster cluster,
                                    const JobShape& shape, Method fewest = Method::k1Bit);

}  // namespace paceline
