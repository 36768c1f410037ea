#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "model/run.h"
#include "simulator/exchange_method.h"

namespace paceline {

// The recordings of a run's ranks that hold steps, in rank order.
std::vector<const Fact<Recording>*> RecordingsOf(const Run& run);
Workload WorkloadOf(const Run& run);
double BucketBytesOf(const Run& run);
JobShape ShapeOf(const Run& run);

enum class Change {
  kInstantLink,
  kTenTimesFasterLink,
  kSmallBuckets,  // Those of `--fix`, which start to cross the link sooner.
  kNoDataWait,
  kOneExchange,  // For each update.
  kFix,
};

// The simulator, fitted to a recorded DDP job that it reproduces, and so may answer "what if" for.
class FittedReplay {
 public:
  // Empty unless all ranks were recorded under DDP and their replay comes close.
  static std::optional<FittedReplay> Of(const Run& run);

  const Workload& workload() const { return workload_; }
  const Cluster& cluster() const { return cluster_; }
  // The rate at which the ring moved its bytes.
  double BitsPerSecond() const;

  // The share of the step that a change would win back.
  double GainOf(Change change) const;
  double GainOf(const std::function<void(Workload&, Cluster&)>& change) const;
  // With the buckets of `--fix` and the method that this option would come to.
  std::pair<Method, double> GainOfFix(Compression compression) const;

 private:
  FittedReplay(Workload workload, const Cluster& cluster, const JobShape& shape)
      : workload_(std::move(workload)),
        cluster_(cluster),
        shape_(shape),
        step_seconds_(MeanStepSeconds(workload_, cluster_)) {}

  Workload workload_;
  Cluster cluster_;
  JobShape shape_;
  double step_seconds_;
};

}  // namespace paceline
