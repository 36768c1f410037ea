#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "analysis/study.h"
#include "simulator/exchange_method.h"

namespace paceline {

// The recordings of a run's ranks that hold steps, in rank order.
std::vector<const Fact<Recording>*> RecordingsOf(const Run& run);
Workload WorkloadOf(const Run& run);
double BucketBytesOf(const Run& run);
JobShape ShapeOf(const Run& run);

// A recorded job that the simulator reproduces, and so may answer "what if" for.
class ReplayedRun {
 public:
  // Empty unless all ranks were recorded under DDP and their replay comes close.
  static std::optional<ReplayedRun> Of(const Run& run);

  const Workload& workload() const { return workload_; }
  const Cluster& cluster() const { return cluster_; }
  // The rate at which the ring moved its bytes.
  double BitsPerSecond() const;

  // The share of the step that a change would win back.
  double GainOf(const std::function<void(Workload&, Cluster&)>& change) const;
  double GainOfInstantLink() const;
  // With the small buckets of `--fix`, which start to cross the link sooner.
  double GainOfSmallBuckets() const;
  double SmallBucketMegabytes() const;
  // With those buckets and the method that this option would come to.
  std::pair<Method, double> GainOfFix(Compression compression) const;

 private:
  ReplayedRun(Workload workload, const Cluster& cluster, const JobShape& shape)
      : workload_(std::move(workload)), cluster_(cluster), shape_(shape) {}

  Workload workload_;
  Cluster cluster_;
  JobShape shape_;
};

}  // namespace paceline
