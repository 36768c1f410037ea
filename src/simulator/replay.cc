#include "simulator/replay.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/statistics.h"

namespace paceline {
namespace {

constexpr size_t kFewestCycles = 4;
// What DDP costs a job that computes on the CPU. A GPU does the copies many times faster, and has its CPU to spare.
constexpr double kCopySecondsPerByte = 1 / 4e9;    // Into its bucket, and again out of it.
constexpr double kSocketSecondsPerByte = 1 / 1e9;  // Sent, received and summed.

double ReplayCycle(const Workload& workload, const Cycle& cycle, const std::vector<const RankCycle*>& ranks,
                   const std::vector<Bucket>& buckets, const Cluster& cluster) {
  double work = 0;
  for (const RankCycle* rank : ranks) work = std::max(work, rank->work);
  if (cluster.ranks < 2) return work;

  const bool adds_cpu_work = !workload.on_gpu && !workload.includes_exchange;
  const double codec = workload.on_gpu ? 0 : cluster.codec_seconds_per_byte;
  const double copy = adds_cpu_work ? kCopySecondsPerByte : 0;
  const double socket = adds_cpu_work ? kSocketSecondsPerByte * 2 * (cluster.ranks - 1) / cluster.ranks : 0;
  double link_free = 0;
  double delay = 0;  // Of backward, by the copies and transfers that have taken its CPU.
  for (const Bucket& bucket : buckets) {
    double ready = 0;
    for (const RankCycle* rank : ranks) ready = std::max(ready, ReadyTime(rank->ready, bucket));
    delay += bucket.bytes * (copy + codec);
    const double start = std::max(link_free, ready + delay);
    const double sent = bucket.bytes * cluster.wire_share;
    const double transfer =
        std::max(sent * std::max(cluster.seconds_per_byte, socket), bucket.bytes * cluster.inside_seconds_per_byte);
    link_free = start + cluster.latency_seconds + transfer;
    if (!workload.has_spare_cpu && transfer > 0)
      delay += sent * socket * std::clamp((work + delay - start) / transfer, 0.0, 1.0);
  }
  const double exposed = std::max(link_free, work + delay) + buckets.back().bytes * copy - work;
  return work + exposed * cycle.exchanges + cycle.other_collectives;
}

double MeanOfEven(const std::vector<double>& values) {
  double sum = 0;
  for (size_t i = 0; i < values.size(); i += 2) sum += values[i];
  return sum / std::ceil(static_cast<double>(values.size()) / 2);
}

}  // namespace

std::vector<double> Replay(const Workload& workload, const Cluster& cluster) {
  constexpr size_t kMostRanksPlayed = 64;  // The slowest of more is hardly slower.
  const std::vector<Bucket> buckets = MakeBuckets(workload.layout, cluster.bucket_bytes);
  const std::vector<Cycle>& cycles = workload.cycles;
  std::vector<double> seconds;
  for (size_t index = 0; index < cycles.size(); ++index) {
    const size_t recorded = cycles[index].ranks.size();
    std::vector<const RankCycle*> ranks;
    for (size_t rank = 0; rank < std::min<size_t>(cluster.ranks, std::max(recorded, kMostRanksPlayed)); ++rank) {
      // Neighbouring steps share the machine's slow drifts, as simultaneous ones would.
      ranks.push_back(&cycles[(index + rank / recorded) % cycles.size()].ranks[rank % recorded]);
    }
    seconds.push_back(ReplayCycle(workload, cycles[index], ranks, buckets, cluster));
  }
  return seconds;
}

double MeanStepSeconds(const Workload& workload, const Cluster& cluster) {
  const std::vector<double> seconds = Replay(workload, cluster);
  return std::accumulate(seconds.begin(), seconds.end(), 0.0) / static_cast<double>(seconds.size());
}

Cluster FitRate(const Workload& workload, Cluster cluster) {
  constexpr int kBisections = 30;
  std::vector<double> measured;
  for (const Cycle& cycle : workload.cycles) measured.push_back(cycle.measured_seconds);
  double low = 0;
  double high = cluster.ranks < 2 ? 0 : MeanOfEven(measured) / (workload.GradientBytes() * cluster.wire_share);
  for (int i = 0; i < kBisections; ++i) {
    cluster.seconds_per_byte = (low + high) / 2;
    (MeanOfEven(Replay(workload, cluster)) < MeanOfEven(measured) ? low : high) = cluster.seconds_per_byte;
  }
  return cluster;
}

std::optional<Calibration> Calibrate(const Workload& workload, double bucket_bytes, double wire_share) {
  if (workload.cycles.size() < kFewestCycles || workload.GradientBytes() <= 0) return std::nullopt;
  const int recorded = static_cast<int>(workload.cycles[0].ranks.size());
  const Cluster cluster = FitRate(workload, {.ranks = workload.includes_exchange ? std::max(2, recorded) : 1,
                                             .bucket_bytes = bucket_bytes,
                                             .wire_share = wire_share});
  const std::vector<double> replayed = Replay(workload, cluster);
  std::vector<double> errors;
  for (size_t i = 1; i < replayed.size(); i += 2)
    errors.push_back(std::abs(replayed[i] / workload.cycles[i].measured_seconds - 1));
  return Calibration{cluster, Median(errors)};
}

}  // namespace paceline
