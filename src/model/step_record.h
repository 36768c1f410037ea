#pragma once

#include <cstddef>
#include <vector>

#include "model/progress.h"

namespace paceline {

// Of one CollectiveUse. Its seconds are those in its calls and in the waits for them.
struct UseCost {
  double calls = 0;
  double bytes = 0;
  double seconds = 0;
};

constexpr size_t kMostUses = 64;

// One step of one rank, from the end of an optimizer step to the end of the next; or the sums of `count` such steps.
// Times are seconds. The phases do not overlap, and what they leave of `wall` is the rest.
struct StepRecord {
  double index = 0;  // Of the last step covered, from 0.
  double count = 1;
  double wall = 0;
  double data = 0;
  double forward = 0;
  double backward = 0;
  double exposed = 0;  // From the last gradient to the end of a backward that exchanged gradients.
  double optimizer = 0;
  double collectives = 0;  // In collectives other than DDP's exchange.
  double pause = 0;        // Validation. It is not part of `wall`.

  double batches = 0;
  double backwards = 0;
  double exchanges = 0;  // Backwards in which DDP exchanged gradients.
  double updates = 0;    // Steps of all optimizers.
  double calls = 0;      // Of other collectives.
  double bytes = 0;
  double norm_calls = 0;  // SyncBatchNorm's part of `calls`, `bytes` and `collectives`.
  double norm_bytes = 0;
  double norm = 0;

  double saves = 0;        // Files of a checkpoint.
  double save = 0;         // The time in them, which is part of the rest.
  double evaluations = 0;  // Signs of one that is not timed apart, and so is in `wall`.
  double first_data = 0;   // The part of `data` that went to starting a loader, and to its first batch.
  double queued = 0;       // The training thread was ready to run, and had no CPU. It is part of the phases.
  double tokens = 0;
  double nan_losses = 0;
  std::vector<UseCost> uses;  // Where the model is split: the parts of `calls`, `bytes` and `collectives`.

  // Of a single step only, from its start: when its last backward ended, and when each marked gradient was ready.
  double backward_end = 0;
  std::vector<double> ready;

  double OwnWork() const { return wall - data - exposed - collectives; }
  double Communication() const { return exposed + collectives; }
  double Rest() const { return OwnWork() - forward - backward - optimizer; }
  double Pace() const { return wall / count; }
};

// The means of its steps.
inline PhaseSeconds PhasesOf(const StepRecord& step) {
  PhaseSeconds seconds;
  seconds[Phase::kStep] = step.Pace();
  seconds[Phase::kData] = step.data / step.count;
  seconds[Phase::kForward] = step.forward / step.count;
  seconds[Phase::kBackward] = step.backward / step.count;
  seconds[Phase::kCommunication] = step.Communication() / step.count;
  seconds[Phase::kOptimizer] = step.optimizer / step.count;
  return seconds;
}

// A model's gradients in the order in which backward makes them.
struct GradientLayout {
  std::vector<double> bytes;
  std::vector<double> marked;  // Rising positions in `bytes` of those whose times are recorded.
};

}  // namespace paceline
