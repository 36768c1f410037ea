#pragma once

#include <array>
#include <span>

#include "runtime/exchange_trial.h"
#include "runtime/round_summary.h"
#include "simulator/exchange_method.h"

// Decides how gradients cross. It is a pure function from a state and all ranks' measurements to the next state, and
// the state is plain bytes, so ranks agree by adopting the first one that any of them publishes.
//
// The replay proposes a method, and a trial decides. Only an error that has grown too large changes it without one.

namespace paceline {

enum class Reason { kStarting, kAsked, kHidden, kNoExactGain, kWon, kAsFast, kLost, kErrorNearsSpread };

// What the ranks have agreed on before the first step.
struct ExchangeSetUp {
  Compression compression = Compression::kNone;
  int hosts = 2;
  int ranks = 2;
  int computes_on_cpus = 0;
};

struct Policy {
  // The agent runs `resting_rounds`, measuring the codec's error in the last. It then times a window of `timed_rounds`,
  // runs one more, and calls UpdatePolicy. python/paceline/agent/fix/policy.py reads these four.
  Method method = Method::kStock;
  int resting_rounds = 2;  // DDP rebuilds its buckets in these.
  int timed_rounds = 3;
  int is_trial = 0;

  ExchangeSetUp set_up;
  Trial trial;
  Reason reason = Reason::kStarting;
  // Of the last trial: the method that gave way or lost, and each one's step.
  Method rival = Method::kStock;
  double own_seconds = 0;
  double rival_seconds = 0;

  double rounds = 0;
  double trial_credit = 0;   // In rounds. Each round earns a share of one, and a candidate's rounds spend it.
  double usual_seconds = 0;  // A round's, when the method or the job last changed.
  double given_up = 0;       // The share of the step that more bits have cost since then.
  MethodSet lost;            // Since then.
  int rest = 0;
  bool has_changed = false;  // So the methods around this one are worth a trial soon.
  bool last_tried_fewer = false;

  double noise_share = -1;                             // Below zero until it is measured.
  std::array<double, kMethods.size()> error_variance;  // As last measured, or else the table's.
};

// Sums of squares over all that a rank encoded in one round.
struct ErrorSample {
  double error = 0;
  double values = 0;
};

Policy StartPolicy(const ExchangeSetUp& set_up);

// Rounds count from when the policy was set.
Method MethodInRound(const Policy& policy, int round);

// `rounds` holds the timed rounds of each rank in turn, and `errors` one sample for each rank.
Policy UpdatePolicy(Policy policy, std::span<const RoundSummary> rounds, std::span<const ErrorSample> errors);

// The codec's error under this method, over the gradients' own spread. It is 0 until that is measured.
double ErrorShareOf(const Policy& policy, Method method);

}  // namespace paceline
