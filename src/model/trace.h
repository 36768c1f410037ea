#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/collective.h"
#include "model/progress.h"

// What is kept of one rank's profiler trace. Its string_views are interned, and so valid for ever.

namespace paceline {

// What a moment of a step went to. The parts add up to the step. With a GPU, they are of the GPU's time.
enum class Part : uint8_t {
  kForward,  // All computing outside backward and the optimizer.
  kBackward,
  kOptimizer,
  kCommunication,  // Exposed: with no computing beside it.
  kCopyToDevice,
  kCopyToHost,
  kCopyOnDevice,
  // Idle, from here on.
  kData,
  kAfterSync,  // The CPU has just waited for the GPU, whose queue is empty.
  kLaunching,  // The CPU is in an operator.
  kOther,      // The CPU is outside all operators.
};
constexpr size_t kPartCount = 11;

constexpr const char* NameOf(Part part) {
  return std::array{"forward",        "backward", "optimizer",  "communication", "copy_to_device", "copy_to_host",
                    "copy_on_device", "data",     "after_sync", "launching",     "other"}[static_cast<size_t>(part)];
}

// Completes "time spent ...".
constexpr const char* Describe(Part part) {
  return std::array{"in forward",         "in backward",          "in the optimizer",   "in collectives",
                    "copying to the GPU", "copying from the GPU", "copying on the GPU", "waiting for data",
                    "idle after syncs",   "launching kernels",    "outside operators"}[static_cast<size_t>(part)];
}

// One traced step, or the mean of several, in seconds.
struct StepTimes {
  int64_t number = 0;  // Of a single step.
  double duration = 0;
  std::array<double, kPartCount> parts{};
  double hidden_communication = 0;
  double in_loader = 0;  // On the CPU, whether or not the GPU had work meanwhile.
  double in_syncs = 0;

  double operator[](Part part) const { return parts[static_cast<size_t>(part)]; }
  double Sum(Part first, Part last) const {
    double sum = 0;
    for (auto part = static_cast<size_t>(first); part <= static_cast<size_t>(last); ++part) sum += parts[part];
    return sum;
  }
  // Adds the share that `step` has in a mean of `count` steps.
  void Add(const StepTimes& step, double count);
  double Compute() const { return Sum(Part::kForward, Part::kOptimizer); }
  double Copies() const { return Sum(Part::kCopyToDevice, Part::kCopyOnDevice); }
  double Idle() const { return Sum(Part::kAfterSync, Part::kOther); }
};

enum class WorkKind : uint8_t { kOperator, kKernel, kCopy, kSync, kCollective, kPython };

constexpr const char* NameOf(WorkKind kind) {
  return std::array{"operator", "kernel", "copy", "sync", "collective", "python"}[static_cast<size_t>(kind)];
}

// The work of one name from one line of Python, in a mean step. double in nested operators is theirs.
struct NameTotal {
  WorkKind kind;
  std::string_view name;  // The same in all versions of torch.
  std::string_view line;
  double calls = 0;
  double seconds = 0;
  double variance = 0;  // Of `seconds`, as an estimate of the mean.
};

// Over the whole file.
struct GpuTotals {
  double compute_seconds = 0;
  double communication_seconds = 0;
  double overlap_seconds = 0;
  int64_t copies = 0;
};

struct Trace {
  std::string file;
  int rank = 0;
  bool knows_rank = false;
  int world_size = 0;  // 0 if unknown.
  std::string backend;
  std::string host;
  int64_t process = 0;
  int64_t start_time = 0;  // By its own host's clock.
  int64_t events = 0;
  bool is_cut = false;

  bool has_steps = false;        // Else the whole trace is one step.
  bool lacks_gpu = false;        // The job uses a GPU, but only the CPU was traced.
  std::vector<StepTimes> steps;  // After warm-up.
  StepTimes mean;
  std::vector<Part> timeline;  // A typical step, in equal slices.
  int64_t timeline_start = 0;
  int64_t timeline_duration = 0;
  std::optional<GpuTotals> gpu;
  std::vector<Collective> collectives;
  std::vector<NameTotal> totals;

  // In a mean step.
  double updates = 0;
  double exchanges = 0;   // Backwards in which DDP exchanged gradients.
  double norm_calls = 0;  // SyncBatchNorm's.
  double norm_seconds = 0;
  double gradient_bytes = 0;           // Of one backward; 0 if unknown.
  double pinned_bytes_per_second = 0;  // Of the fastest large copy from pinned memory; 0 if there is none.
};

using SharedTrace = std::shared_ptr<const Trace>;

StepTimes MeanStep(std::span<const Trace* const> traces);

PhaseSeconds PhasesOf(const StepTimes& step);

// The ranks of a job, side by side. Times are seconds in a mean step.
struct MatchedRanks {
  struct Rank {
    double waiting = 0;        // In collectives, for other ranks to arrive.
    std::vector<double> lags;  // In each step: what the typical rank waits beyond this one, with nothing to compute.
  };

  std::vector<Rank> ranks;  // As the run's traces are ordered.
  int steps = 0;
  double step_seconds = 0;  // The median.
  double calls = 0;
  double transfer = 0;  // From when the last rank had arrived.
  double exposed_transfer = 0;
  double bytes = 0;
  std::optional<double> bits_per_second;  // Out of each rank, in the large collectives: nccl-tests' bus bandwidth.
};

// How one name's work differs between two runs, in a mean step of a mean rank.
struct WorkChange {
  WorkKind kind;
  std::string_view name;
  std::string_view line;  // The one that accounts for most of the difference.
  std::array<double, 2> calls{};
  std::array<double, 2> seconds{};
  bool is_noise = false;

  double Growth() const { return seconds[1] - seconds[0]; }
  bool IsNew() const { return calls[0] == 0; }
  bool IsGone() const { return calls[1] == 0; }
};

struct TraceChanges {
  std::array<StepTimes, 2> steps;
  std::optional<bool> is_noise;  // Unknown with single steps.
  std::vector<WorkChange> work;  // The largest first.

  double Growth(Part first, Part last) const { return steps[1].Sum(first, last) - steps[0].Sum(first, last); }
  double Slowdown() const { return steps[1].duration - steps[0].duration; }
};

}  // namespace paceline
