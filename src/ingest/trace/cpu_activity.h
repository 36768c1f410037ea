#pragma once

#include <span>

#include "ingest/trace/name_totals.h"
#include "ingest/trace/steps.h"

namespace paceline {

// A runtime call that put work on a device.
struct DeviceLaunch {
  uint32_t link;
  uint32_t call;  // An index in `calls`, from 1, if it was made inside one.
  Stretch time;
  std::string_view line;
  Part phase;
};

struct CollectiveCallOnCpu {
  Stretch time;
  std::string_view operation;
  const Payload* payload;
  bool runs_here;  // As gloo's do.
};

// What the CPU's threads did. Counts are of the steps alone.
struct CpuActivity {
  Intervals loader;
  Intervals backward;
  Intervals optimizer;
  Intervals math;
  Intervals operators;
  Intervals collectives;
  Intervals syncs;
  Intervals after_syncs;
  Intervals sync_batch_norm;
  std::vector<DeviceLaunch> launches;  // Sorted by link.
  std::vector<CollectiveCallOnCpu> calls;
  std::vector<int64_t> ddp_forwards;  // Their starts.
  std::vector<int64_t> ddp_exchanges;
  std::vector<std::string_view> first_shapes;  // In each step, of the input of the first layer.
  double updates = 0;
  double backward_nodes = 0;
  double nan_checks = 0;  // In backward.
  double norm_calls = 0;
  double gradients = 0;
  double gradient_bytes = 0;
};

// Also adds the CPU's time to the totals.
CpuActivity WalkThreads(const TraceEvents& events, std::span<const Meaning> meanings, const StepWindows& steps,
                        NameTotals& totals);

}  // namespace paceline
