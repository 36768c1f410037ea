#pragma once

#include <span>

#include "model/exchange.h"

namespace paceline {

// A candidate and the method in use take turns, in the order ABBA, so that a drift of the machine's speed cancels.
struct Trial {
  Method candidate = Method::kStock;
  int pairs = 0;  // None if no trial is under way.

  static bool IsCandidatesTurn(int timed_round) { return timed_round % 4 == 0 || timed_round % 4 == 3; }
};

// A large gain shows in few pairs, which matters since each pair holds a slow step.
constexpr int kFewestPairs = 2;
int PairsToShow(double predicted_gain);

struct TrialResult {
  double gain = 0;   // The logarithm of the candidate's speed over the other's: the median of the pairs.
  double noise = 0;  // Its standard error.
};

TrialResult CompareTurns(std::span<const double> round_seconds);

}  // namespace paceline
