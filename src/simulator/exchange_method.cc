#include "simulator/exchange_method.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "codec/layout.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

constexpr double kMegabyte = 1 << 20;
constexpr double kBucketsPerModel = 12;  // The last cannot be hidden, and each costs a collective's overhead.
constexpr double kSmallestGainSeconds = 1e-3;
constexpr double kTypicalNoiseShare = 0.8;  // Of the batches that a few GPUs hold.

Method MethodUnder(Compression compression, const Workload& workload, const Cluster& cluster, const JobShape& shape,
                   Method fewest) {
  if (shape.hosts < 2) return Method::kStock;
  if (const std::optional<Method> fixed = FixedMethodOf(compression)) return *fixed;
  MethodSet methods = UsefulMethods(compression, shape);
  for (const MethodSpec& spec : kMethods) {
    const double share = ErrorShare(spec.error_variance, kTypicalNoiseShare, shape.hosts);
    if (BitsOf(spec.id) < BitsOf(fewest) || share > kEntryMargin * spec.largest_error_share)
      methods.reset(RowOf(spec.id));
  }
  return ChooseMethod(PredictMethods(workload, cluster, shape), methods);
}

}  // namespace

double SmallShare(const GradientLayout& layout, double value_bytes) {
  double all = 0;
  double small = 0;
  for (const double bytes : layout.bytes) {
    all += bytes;
    if (bytes < kSmallTensorValues * value_bytes) small += bytes;
  }
  return all > 0 ? small / all : 0;
}

double OverlapBucketBytes(double gradient_bytes) {
  return std::clamp(std::round(gradient_bytes / kBucketsPerModel / kMegabyte) * kMegabyte, kMegabyte,
                    kDefaultBucketBytes);
}

bool OverlapPaysOnCpus(double gradient_bytes, double bytes_per_second) {
  constexpr double kFewBuckets = 4;  // These cost too little to go by a measurement.
  return bytes_per_second < kCpuBoundBytesPerSecond || gradient_bytes <= kFewBuckets * kMegabyte;
}

double WireShare(Method method, const JobShape& shape) {
  if (method == Method::kStock || shape.hosts < 2) return 1;
  const double between_hosts = RingBytes(1, shape.hosts) / RingBytes(1, shape.ranks);
  if (BitsOf(method) >= 8 * shape.value_bytes) return between_hosts;
  return between_hosts * std::lerp(SpecOf(method).wire_bits, 32.0, shape.small_share) / (8 * shape.value_bytes);
}

Cluster WithMethod(Cluster cluster, Method method, const JobShape& shape) {
  cluster.wire_share = WireShare(method, shape);
  cluster.codec_seconds_per_byte = SpecOf(method).cpu_seconds_per_byte;
  return cluster;
}

MethodSet UsefulMethods(Compression compression, const JobShape& shape) {
  MethodSet methods;
  double share = HUGE_VAL;
  for (const MethodSpec& spec : kMethods) {
    if (WireShare(spec.id, shape) >= share || (IsLossy(spec.id) && compression == Compression::kNone)) continue;
    share = WireShare(spec.id, shape);
    methods.set(RowOf(spec.id));
  }
  return methods;
}

double ErrorShare(double error_variance, double noise_share, int hosts) {
  if (error_variance == 0) return 0;
  // In units of the mean's square. Each host rounds its own gradients, and beyond two hosts their sum is rounded again.
  const double first = error_variance * (1 + (hosts - 1) * noise_share) / hosts;
  const double second = hosts > 2 ? error_variance * (1 + first) : 0;
  return noise_share > 0 ? std::sqrt((first + second) / noise_share) : HUGE_VAL;
}

double WorthwhileGain(Method from) { return IsLossy(from) ? 0.025 : 0.04; }

MethodSeconds PredictMethods(const Workload& workload, const Cluster& cluster, const JobShape& shape) {
  MethodSeconds seconds;
  std::ranges::transform(kMethods, seconds.begin(), [&](const MethodSpec& spec) {
    return MeanStepSeconds(workload, WithMethod(cluster, spec.id, shape));
  });
  return seconds;
}

Method ChooseMethod(const MethodSeconds& seconds, MethodSet methods) {
  double best = HUGE_VAL;
  for (size_t row = 0; row < kMethods.size(); ++row) best = methods[row] ? std::min(best, seconds[row]) : best;
  for (size_t row = 0; row < kMethods.size(); ++row) {
    if (methods[row] && seconds[row] <= best + std::max(best * WorthwhileGain(kMethods[row].id), kSmallestGainSeconds))
      return kMethods[row].id;
  }
  return Method::kStock;
}

std::pair<Method, Cluster> UnderFix(Compression compression, const Workload& workload, Cluster cluster,
                                    const JobShape& shape, Method fewest) {
  // A size other than the default is the script's own, or has been fixed already.
  if (cluster.bucket_bytes == kDefaultBucketBytes) cluster.bucket_bytes = OverlapBucketBytes(workload.GradientBytes());
  const Method method = MethodUnder(compression, workload, cluster, shape, fewest);
  return {method, WithMethod(cluster, method, shape)};
}

}  // namespace paceline
