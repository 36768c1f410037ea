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
constexpr double kScaleBitsPerValue = 8.0 * kScaleBytes / kBlockValues;
constexpr double kCodecSecondsPerByte = 1 / 5e9;  // Encoded and decoded on a CPU.
// Leaving the exact sums takes a larger gain than dropping further bits does.
constexpr double kWorthLosing = 0.08;
constexpr double kWorthChanging = 0.03;
constexpr double kSmallestGainSeconds = 1e-3;

Method MethodUnder(Compression compression, const Workload& workload, const Cluster& cluster, const JobShape& shape) {
  if (shape.hosts < 2) return Method::kStock;
  if (compression != Compression::kNone && compression != Compression::kAuto) return static_cast<Method>(compression);
  return ChooseMethod(workload, cluster, shape,
                      BitsOf(compression == Compression::kAuto ? Method::k4Bits : Method::kExact));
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
  return between_hosts * std::lerp(BitsOf(method) + kScaleBitsPerValue, 32.0, shape.small_share) /
         (8 * shape.value_bytes);
}

Cluster WithMethod(Cluster cluster, Method method, const JobShape& shape) {
  cluster.wire_share = WireShare(method, shape);
  cluster.codec_seconds_per_byte = IsLossy(method) ? kCodecSecondsPerByte : 0;
  return cluster;
}

Method ChooseMethod(const Workload& workload, const Cluster& cluster, const JobShape& shape, int fewest_bits) {
  std::vector<std::pair<Method, double>> options;
  for (const Method method : kMethods) {
    if (BitsOf(method) >= fewest_bits)
      options.emplace_back(method, MeanStepSeconds(workload, WithMethod(cluster, method, shape)));
  }
  const auto is_near = [](double seconds, double best, double share) {
    return seconds <= std::max(best * (1 + share), best + kSmallestGainSeconds);
  };
  const double best_exact = std::min(options[0].second, options[1].second);
  const double best = std::ranges::min(options, {}, &std::pair<Method, double>::second).second;
  const double aim = is_near(best_exact, best, kWorthLosing) ? best_exact : best;
  return std::ranges::find_if(options, [&](const auto& option) { return is_near(option.second, aim, kWorthChanging); })
      ->first;
}

std::pair<Method, Cluster> UnderFix(Compression compression, const Workload& workload, Cluster cluster,
                                    const JobShape& shape) {
  // A size other than the default is the script's own, or has been fixed already.
  if (cluster.bucket_bytes == kDefaultBucketBytes) cluster.bucket_bytes = OverlapBucketBytes(workload.GradientBytes());
  const Method method = MethodUnder(compression, workload, cluster, shape);
  return {method, WithMethod(cluster, method, shape)};
}

}  // namespace paceline
