#pragma once

#include <cmath>
#include <optional>

#include "model/progress.h"

namespace paceline {

// OpenMMLab books the scoring of a validation within an epoch as the next step's wait for data, and then prints means
// over a window of steps that holds it.
class ValidationWindow {
 public:
  void Open() { is_open_ = true; }

  // Takes each training line, and tells whether its times include a validation.
  bool Covers(const ProgressFigures& figures) {
    constexpr double kWidestWindowSteps = 50;
    const std::optional<double> data = figures.seconds[Phase::kData];
    if (!data || !figures.step) return false;
    is_open_ = is_open_ && figures.epoch == epoch_ && *figures.step > step_ && *data > 2 * data_seconds_ &&
               (!has_covered_ || *figures.step <= step_ + kWidestWindowSteps);
    has_covered_ = is_open_;
    if (is_open_) return true;
    epoch_ = figures.epoch;
    step_ = *figures.step;
    data_seconds_ = *data;
    return false;
  }

 private:
  // Of the last line that was not covered.
  std::optional<double> epoch_;
  double step_ = HUGE_VAL;
  double data_seconds_ = 0;
  bool is_open_ = false;
  bool has_covered_ = false;
};

}  // namespace paceline
