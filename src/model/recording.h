#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/exchange.h"
#include "model/group_traffic.h"
#include "model/history.h"
#include "model/step_record.h"

namespace paceline {

constexpr const char* kRecordedSeries = "recording";
// Two of the measures that the agent may go without. python/paceline/agent/measures.py has all.
constexpr const char* kDataTime = "data_time";
constexpr const char* kCommunicationTime = "communication_time";

// The samples that found a rank at one line of its loop, outside all phases.
struct LoopLine {
  double samples = 0;
  StackSample latest;
};

// What one process recorded, beyond the facts that a log could also give.
struct Recording {
  std::string process;  // Unique; a copy of the file has the same.
  std::string launch;   // Shared by the processes of one `paceline run`.
  std::string job;      // Shared by the processes of one group, once they have heard from rank 0.
  std::string master;
  std::string dataset_digest;
  bool on_gpu = false;
  int group_size = 0;  // 0 if it joined none.
  int ddp_modules = 0;
  std::map<std::string, std::string> unmeasured;  // The reason for each measure.

  double cpus = 0;
  double first_cpu = 0;
  double threads = 0;
  double workers = 0;
  double threads_waiting = 0;       // For a CPU, on average.
  std::optional<double> idle_cpus;  // Of those that it may use, on average.
  double step_limit = 0;
  double flops_per_token = 0;

  std::optional<AppliedFix> fix;
  Method method = Method::kStock;  // That of the steps below.
  double value_bytes = 4;          // Of one gradient value.

  double own_parameters = 0;        // The trained values that this rank holds.
  std::vector<CollectiveUse> uses;  // In the order of a step's.
  GradientLayout layout;
  std::vector<StepRecord> steps;  // The latest single steps after warm-up.
  StepRecord total{.count = 0};   // Of all steps after warm-up.

  History history;
  StepRecord tail{.count = 0};            // What followed the last step.
  std::optional<double> startup_seconds;  // Until its first step ended.
  std::vector<ProcessStatus> statuses;    // From all along the run, and the last few.
  Source status_source;
  double idle_seconds = 0;                // Since its last step: until now, if it is running.
  std::vector<StackSample> late_samples;  // The last two since its last step.
  std::vector<LoopLine> loop_lines;
  double loop_samples = 0;  // Those at the lines above, and those in waits.

  const StepRecord* FindStep(double index) const {
    const auto step = std::ranges::lower_bound(steps, index, {}, &StepRecord::index);
    return step != steps.end() && step->index == index ? &*step : nullptr;
  }
  // Otherwise its steps say no more than a log's timers, since a wait would pass for work.
  bool SeesAllWaits() const { return !unmeasured.contains(kDataTime) && !unmeasured.contains(kCommunicationTime); }
};

}  // namespace paceline
