#include "importers/progress/step_bins.h"

#include <utility>

#include "recording/format.h"

namespace paceline {

void StepBins::Add(const StepRecord& step) {
  constexpr size_t kMostBins = 512;
  steps_ += step.count;
  Place(step);
  if (bins_.size() <= kMostBins) return;
  width_ = 2 * steps_ / (kMostBins + 1);
  for (const StepRecord& bin : std::exchange(bins_, {})) Place(bin);
}

void StepBins::Place(const StepRecord& step) {
  if (bins_.empty() || bins_.back().count >= width_) bins_.push_back({.count = 0});
  Accumulate(step, bins_.back());
}

}  // namespace paceline
