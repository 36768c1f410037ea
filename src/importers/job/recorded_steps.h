#pragma once

#include <optional>
#include <vector>

#include "importers/job/method_tally.h"
#include "model/recording.h"

namespace paceline {

// Gathers a recording's steps after warm-up. Where the method of exchange changed, only those of the last method tell
// how the job runs now, and the first ones are kept as a figure to compare with. Trials are left out.
class RecordedSteps {
 public:
  void Add(const StepRecord& step);
  void SetMethod(Method method);
  // The method of the steps to come, while a trial is under way.
  void SetTrial(std::optional<Method> method);

  // The index from which steps count.
  double FirstIndex() const { return Settled().first_index; }
  // Sets the steps, their total and their method, and the times of the fix.
  void MoveInto(Recording& recording);

 private:
  struct Stretch {
    Method method = Method::kStock;
    double first_index = 0;
    std::vector<StepRecord> steps;
    StepRecord total{.count = 0};
  };

  void TimeStock();
  bool IsCurrentSettled() const;
  const Stretch& Settled() const { return IsCurrentSettled() ? current_ : *earlier_; }

  Stretch current_;
  std::optional<Stretch> earlier_;  // The last that was long enough to go by.
  std::optional<double> first_seconds_;
  double next_index_ = 0;
  std::optional<Method> trial_;
  MethodTally tally_;
};

}  // namespace paceline
