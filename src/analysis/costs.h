#pragma once

#include <optional>
#include <vector>

#include "model/fact.h"
#include "model/trace.h"

namespace paceline {

struct RunAnalysis;

// One kind of work, in a mean step.
struct Cost {
  double seconds = 0;
  double calls = 0;
  std::optional<Source> source;  // Of its largest item.
};

// Where one rank's mean step goes. A cost that its source does not show is 0.
struct RankCosts {
  Source source;
  int rank = -1;
  std::optional<Source> step;  // Absent if the steps are not marked.
  bool may_be_start_up = false;
  double step_seconds = 0;
  std::optional<double> device_seconds;  // All kernels and copies; absent where only the CPU was measured.
  std::optional<double> busy_share;      // Of the GPU, against the unprofiled step if that is known to be shorter.
  double kernel_seconds = 0;             // Of those that compute.
  Cost collectives;                      // Those that are not known to be large.
  Cost copies;                           // Between host and device.
  Cost host_reads;                       // Calls that make the CPU wait for the device.
  Cost launches;
  Cost data;
  Cost sync_batch_norm;
  std::optional<double> idle_launching_seconds;   // The GPU idles while the CPU is in an operator.
  std::optional<double> pinned_bytes_per_second;  // Of the fastest large copy from pinned memory.
  double bus_seconds = 0;                         // In all copies and exposed collectives.
};

// From recordings, profiler tables and traces, in that order.
std::vector<RankCosts> CostsOf(const RunAnalysis& run);
// Empty if the table does not show how long the profile lasted.
std::optional<RankCosts> CostsOf(const Fact<Profile>& fact);

// A rank's mean wait for its next batch; that of all ranks if `rank` is -1.
struct DataWait {
  int rank;
  double seconds;
  double step_seconds;
  std::optional<Source> source;
  double first_batch_seconds = 0;   // The part that is for each epoch's first batch.
  std::optional<double> idle_cpus;  // Of those that the rank may use.

  double share() const { return seconds / step_seconds; }
};

std::vector<DataWait> DataWaitsOf(const RunAnalysis& run);

Source SourceOf(const Trace& trace, const NameTotal& total);
// The rank's longest kind of collective.
Source SourceOfCollectives(const Fact<SharedTrace>& trace);

}  // namespace paceline
