#pragma once

#include <string>

#include "model/step_record.h"

namespace paceline {

// Keeps a recording small however long the job runs. The first steps are written one by one; after that, 512 single
// steps each time the run doubles in length, at the same indices on every rank. The steps between them are summed, so
// no time goes missing. A step that saves, evaluates or takes long is written singly too, unless such steps abound.
class StepSampler {
 public:
  // Appends the lines that are due to `out`.
  void Add(const StepRecord& step, std::string& out);
  // Appends the sum so far. The writer calls this every second or two.
  void Flush(std::string& out);

 private:
  static constexpr double kMostUnusualSteps = 200;  // In a row.

  bool TakeUnusual(const StepRecord& step);

  StepRecord sum_{.count = 0};
  double usual_seconds_ = 0;
  double allowance_ = kMostUnusualSteps;
};

}  // namespace paceline
