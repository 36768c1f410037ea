#pragma once

#include <cstddef>
#include <vector>

#include "model/step_record.h"

namespace paceline {

// Steps one by one at first, and in ever longer sums of about equal length as they grow many.
class StepBins {
 public:
  void Add(const StepRecord& step);
  const std::vector<StepRecord>& bins() const { return bins_; }

 private:
  void Place(const StepRecord& step);

  std::vector<StepRecord> bins_;
  double width_ = 1;
  double steps_ = 0;
};

}  // namespace paceline
