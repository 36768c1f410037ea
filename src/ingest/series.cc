#include "ingest/series.h"

#include <utility>

namespace paceline {

Series::Series(const Progress& first, Scope scope, size_t capacity)
    : name_(first.series),
      scope_(std::move(scope)),
      statistic_(first.statistic),
      counts_whole_run_(first.counts_whole_run),
      capacity_(capacity) {}

bool Series::Restarts(const Progress& progress) const {
  const ProgressFigures& last = samples_.back().figures;
  const ProgressFigures& next = progress.figures;
  if (next.epoch && last.epoch && *next.epoch != *last.epoch) return *next.epoch + 1 < *last.epoch;
  // A home-made loop may restart its counter with each epoch and never say so, and a bar may be any of several.
  const bool counter_is_sure = next.epoch || (counts_whole_run_ && name_ != "loop" && name_ != "table");
  return counter_is_sure && statistic_ != Statistic::kBarRate && next.step && next.step < last.step &&
         *next.step < *last.step / 2;
}

void Series::Add(const Progress& progress, const Origin& origin, const CollectiveTally& tally) {
  // A number that the end of the file cut short would be taken for a measurement.
  if (origin.may_be_cut && lines_ >= 2 && origin.text.size() + 2 < last_source_.text.size()) return;
  Sample sample{progress.figures, 0, tally};
  if (!samples_.empty()) {
    const Sample& last = samples_.back();
    const bool restarted =
        sample.figures.step < last.figures.step || (sample.figures.epoch != last.figures.epoch && sample.figures.total);
    sample.pass = last.pass + restarted;
  }
  if (last_is_off_stride_) samples_.pop_back();
  if (samples_.size() == capacity_) {
    for (size_t i = 0; 2 * i < capacity_; ++i) samples_[i] = samples_[2 * i];
    samples_.resize(capacity_ / 2);
    stride_ *= 2;
  }
  samples_.push_back(sample);
  last_is_off_stride_ = lines_++ % stride_ != 0;
  last_source_.line = origin.line;
  last_source_.text = origin.text;
}

}  // namespace paceline
