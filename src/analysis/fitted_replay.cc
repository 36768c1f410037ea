#include "analysis/fitted_replay.h"

#include <algorithm>
#include <tuple>

#include "base/units.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

constexpr double kLargestReplayError = 0.15;

void RemoveDataWait(Workload& workload) {
  for (Cycle& cycle : workload.cycles) {
    for (RankCycle& rank : cycle.ranks) {
      rank.work -= rank.data;
      for (double& ready : rank.ready) ready -= rank.data;
    }
  }
}

}  // namespace

std::vector<const Fact<Recording>*> RecordingsOf(const Run& run) {
  std::vector<const Fact<Recording>*> recordings;
  for (const Fact<Recording>& recording : run.facts.Of<Recording>()) {
    if (recording.value.total.count > 0 && recording.value.SeesAllWaits()) recordings.push_back(&recording);
  }
  std::ranges::sort(recordings, {}, [](const Fact<Recording>* recording) { return recording->scope.rank; });
  return recordings;
}

Workload WorkloadOf(const Run& run) {
  std::vector<const Recording*> ranks;
  for (const Fact<Recording>* recording : RecordingsOf(run)) ranks.push_back(&recording->value);
  // Processes that do not exchange are separate jobs.
  if (ranks.size() > 1 && ranks[0]->total.exchanges == 0) ranks.resize(1);
  return MakeWorkload(ranks);
}

double BucketBytesOf(const Run& run) {
  const std::optional<double> megabytes = ParseNumber(run.facts.Value(kBucketMegabytes));
  return megabytes > 0 ? *megabytes * (1 << 20) : kDefaultBucketBytes;
}

JobShape ShapeOf(const Run& run) {
  JobShape shape{.hosts = run.hosts.value_or(2)};
  shape.ranks = std::max(shape.hosts, run.world_size.value_or(2));
  if (const auto recordings = RecordingsOf(run); !recordings.empty()) {
    shape.value_bytes = recordings[0]->value.value_bytes;
    shape.small_share = SmallShare(recordings[0]->value.layout, shape.value_bytes);
  }
  return shape;
}

std::optional<FittedReplay> FittedReplay::Of(const Run& run) {
  if (std::ssize(RecordingsOf(run)) != run.world_size) return std::nullopt;
  Workload workload = WorkloadOf(run);
  if (!workload.includes_exchange) return std::nullopt;
  const JobShape shape = ShapeOf(run);
  const std::optional<Calibration> calibration =
      Calibrate(workload, BucketBytesOf(run), WireShare(RecordingsOf(run)[0]->value.method, shape));
  if (!calibration || calibration->error > kLargestReplayError) return std::nullopt;
  return FittedReplay(std::move(workload), calibration->cluster, shape);
}

double FittedReplay::BitsPerSecond() const { return RingBytes(8, cluster_.ranks) / cluster_.seconds_per_byte; }

double FittedReplay::GainOf(const std::function<void(Workload&, Cluster&)>& change) const {
  Workload workload = workload_;
  Cluster cluster = cluster_;
  change(workload, cluster);
  return 1 - MeanStepSeconds(workload, cluster) / step_seconds_;
}

double FittedReplay::GainOf(Change change) const {
  return GainOf([&](Workload& workload, Cluster& cluster) {
    switch (change) {
      case Change::kInstantLink: cluster.seconds_per_byte = 0; break;
      case Change::kTenTimesFasterLink: cluster.seconds_per_byte /= 10; break;
      case Change::kSmallBuckets: cluster.bucket_bytes = OverlapBucketBytes(workload.GradientBytes()); break;
      case Change::kNoDataWait: RemoveDataWait(workload); break;
      case Change::kOneExchange:
        for (Cycle& cycle : workload.cycles) cycle.exchanges = 1;
        break;
      case Change::kFix: cluster = UnderFix(Compression::kNone, workload, cluster, shape_).second; break;
    }
  });
}

std::pair<Method, double> FittedReplay::GainOfFix(Compression compression) const {
  Method method = Method::kStock;
  const double gain = GainOf([&](Workload& workload, Cluster& cluster) {
    std::tie(method, cluster) = UnderFix(compression, workload, cluster, shape_, kFewestAdvised);
  });
  return {method, gain};
}

}  // namespace paceline
