#pragma once

#include <array>
#include <cmath>
#include <optional>

#include "model/exchange.h"
#include "model/step_record.h"

namespace paceline {

// Counts a whole run's steps by their method of exchange, and what they would have taken under DDP's own.
// Stalls and checkpoints are left out of the times, since no method causes them.
class MethodTally {
 public:
  // `chosen` differs from `method` in a candidate's turn. Only typical steps count for a method's step time.
  void Add(const StepRecord& step, Method method, Method chosen, bool is_typical);
  // It stands for the steps to come.
  void set_stock_seconds(double seconds) { stock_seconds_ = seconds; }

  void Fill(AppliedFix& fix) const;

 private:
  struct Sums {
    double steps = 0;
    double typical_steps = 0;
    double typical_seconds = 0;
    double pace = HUGE_VAL;  // Of the latest steps. It follows a rise only slowly.
  };

  std::array<Sums, kMethods.size()> sums_;
  double trial_steps_ = 0;
  std::optional<double> stock_seconds_;
  double seconds_ = 0;
  double seconds_if_stock_ = 0;
  bool has_other_steps_ = false;
};

}  // namespace paceline
