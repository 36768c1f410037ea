#pragma once

#include <span>
#include <string>

#include "model/exchange.h"
#include "runtime/round_summary.h"

// Decides how gradients cross. It is a pure function from a state and all ranks' measurements to the next state, and
// the state is plain bytes, so ranks agree by adopting the first one that any of them publishes.

namespace paceline {

enum class Reason {
  kStarting,
  kAsked,
  kHidden,
  kFastLink,
  kNoExactGain,
  kExposed,
  kWon,
  kLost,
  kLinkHidesMore,
  kErrorNearsSpread
};

struct Policy {
  // The agent runs `resting_rounds`, measuring the codec's error in the last. It then times a window of `timed_rounds`
  // and calls UpdatePolicy. python/paceline/agent/fix/policy.py reads these three.
  Method method = Method::kStock;
  int resting_rounds = 2;  // DDP rebuilds its buckets in these.
  int timed_rounds = 3;

  Compression compression = Compression::kNone;
  int hosts = 2;
  int ranks = 2;
  bool is_cpu_bound = false;
  Reason reason = Reason::kStarting;
  int fewest_bits = 4;  // Raised for good when fewer have lost a trial.
  // In a trial, the method must beat the one before it. A close result gets a second, longer window.
  int trial_windows = 0;
  Method previous = Method::kStock;
  double previous_seconds = 0;
  double trial_seconds = 0;
  double error_share = 0;  // 0 until it is measured.
};

// Sums of squares over all gradients of one round, in units of the averaged gradient.
struct ErrorSample {
  double error = 0;   // That this rank's encoding added.
  double spread = 0;  // Between this host's own mean and the result, weighted by the host's share of the ranks.
};

// `cpu_rate` is that of an all-reduce, in bytes a second, if the job computes on CPUs and it was measured.
Policy StartPolicy(Compression compression, int hosts, int ranks, double cpu_rate = 0);

// `rounds` holds the timed rounds of each rank in turn, and `errors` one sample for each rank.
Policy UpdatePolicy(Policy policy, std::span<const RoundSummary> rounds, std::span<const ErrorSample> errors);

// Why the method is what it is, as a clause.
std::string ReasonOf(const Policy& policy);
// The method and the reason, as a sentence.
std::string Announce(const Policy& policy);

}  // namespace paceline
