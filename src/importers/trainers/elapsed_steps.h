#pragma once

#include <algorithm>
#include <optional>

#include "importers/importer.h"

namespace paceline {

// Steps whose clock is the time since training began. A run that resumes appends to its log, sets the clock back and
// repeats the steps since its checkpoint. Those are left out, so that no interval spans the gap.
class ElapsedSteps {
 public:
  // Does nothing without a step and a clock.
  void Emit(const Line& line, Progress progress) {
    if (!progress.figures.step || !progress.figures.clock_seconds) return;
    const double step = *progress.figures.step;
    const double elapsed = *progress.figures.clock_seconds;
    if (elapsed < elapsed_seconds_ - kSkewSeconds) {
      is_repeating_ = true;
      if (step <= first_step_) {
        *this = {};
        line.Emit(EventKind::kTrainerHeader);
      }
    }
    elapsed_seconds_ = elapsed;
    if (is_repeating_ && step <= highest_step_) return;
    // A clock that falls marks a gap. It falls by little, since half a day would be taken for midnight.
    if (is_repeating_) offset_seconds_ = emitted_seconds_ - 1e-3 - elapsed;
    is_repeating_ = false;
    if (!first_step_) first_step_ = step;
    highest_step_ = std::max(highest_step_, step);
    progress.figures.clock_seconds = emitted_seconds_ = elapsed + offset_seconds_;
    line.Emit(progress);
  }

 private:
  static constexpr double kSkewSeconds = 2;  // Between hosts that write to one file.

  std::optional<double> first_step_;
  double highest_step_ = 0;
  double elapsed_seconds_ = 0;
  double emitted_seconds_ = 0;
  double offset_seconds_ = 0;
  bool is_repeating_ = false;
};

}  // namespace paceline
