#pragma once

#include "ingest/trace/cpu_activity.h"

namespace paceline {

struct DeviceActivity {
  std::array<Intervals, kPartCount> busy;  // By part, up to the copies. They may overlap.
  std::vector<Collective> collectives;
  // For each step, when the device had finished all that was launched before it began; and after the last.
  std::vector<int64_t> caught_up;
  std::optional<int64_t> index;
  int64_t copies = 0;
  double long_kernels = 0;
  double awaited_kernels = 0;  // Those that ended before their launch returned.
  double pinned_bytes_per_second = 0;
};

// Also adds the device's time to the totals. Work belongs to the step that launched it.
DeviceActivity WalkStreams(const TraceEvents& events, std::span<const Meaning> meanings, const StepWindows& steps,
                           const CpuActivity& cpu, NameTotals& totals);

}  // namespace paceline
