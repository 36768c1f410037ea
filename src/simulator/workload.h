#pragma once

#include <vector>

#include "model/recording.h"

namespace paceline {

// One rank's own work between two exchanges of gradients, with all waiting for other ranks taken out. Ranks leave an
// exchange together, so times counted from there need no common clock.
struct RankCycle {
  std::vector<double> ready;  // When each marked gradient is ready.
  double work = 0;            // When backward has made its last gradient.
  double data = 0;            // The part of `work` spent waiting for data.
};

struct Cycle {
  std::vector<RankCycle> ranks;
  double other_collectives = 0;  // Their transfer time: the shortest among the ranks.
  double exchanges = 1;
  double measured_seconds = 0;
};

struct Workload {
  GradientLayout layout;
  std::vector<Cycle> cycles;
  bool on_gpu = true;
  bool has_spare_cpu = true;       // For the network, beside the CPUs that compute.
  bool includes_exchange = false;  // It was recorded under DDP, so its work already holds DDP's use of the CPU.

  double GradientBytes() const;
  double MeanMeasuredSeconds() const;
};

// From the steps that all these ranks recorded singly. It has no cycles if there are none, or no gradients were timed.
Workload MakeWorkload(const std::vector<const Recording*>& ranks);

// Of a typical step: twice the forward, with a tenth of the step left for the optimizer.
constexpr double kBackwardShare = 0.6;

// Where backward makes its bytes: models differ, and without a recording it is not known.
enum class GradientTiming { kEarly, kEven, kLate };
// A typical step of this length.
Workload AssumeWorkload(double gradient_bytes, double step_seconds, GradientTiming timing);

}  // namespace paceline
