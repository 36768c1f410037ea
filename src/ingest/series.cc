#include "ingest/series.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "importers/text/timestamp.h"

namespace paceline {
namespace {

// Which of the nth `count` lines is kept. A fixed one would always, or never, be the slow step after each evaluation.
int64_t KeptOf(int64_t count, int64_t n) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return static_cast<int64_t>((static_cast<uint64_t>(n) * kGoldenRatio >> 32) * count >> 32);
}

// A loop that counts an epoch's steps may count those of the whole run on other lines.
bool CountsOtherwise(const ProgressFigures& last, const ProgressFigures& next) {
  if (!last.total || !last.epoch || (!next.epoch && next.total) || next.total == last.total) return false;
  return next.step >= last.total || (next.epoch == last.epoch && next.total > 2 * *last.total);
}

// Where only each bar's last line is kept, the count never moves, and each new clock is that of another bar.
bool ClosesAnotherBar(const ProgressFigures& last, const ProgressFigures& next) {
  return !next.epoch && next.total > 0 && next.step == last.step && next.step >= 0.9 * *next.total &&
         (next.clock_seconds != last.clock_seconds || next.seconds[Phase::kStep] != last.seconds[Phase::kStep]);
}

}  // namespace

Series::Series(const Progress& first, Scope scope, size_t capacity)
    : name_(first.series),
      scope_(std::move(scope)),
      statistic_(first.statistic),
      counts_whole_run_(first.counts_whole_run),
      capacity_(capacity) {}

// Any trainer's line may have been given one by a logger.
ProgressFigures Series::WithTimestamp(const Progress& progress, const Origin& origin) const {
  ProgressFigures figures = progress.figures;
  if (!figures.clock_seconds && figures.step && name_ != "loop" && name_ != "table" && name_ != kRecordedSeries) {
    if (const std::optional<double> time = FindTimestamp(origin.text); time > kEarliestDateSeconds)
      figures.clock_seconds = time;
  }
  return figures;
}

// Whether a count that falls back comes from a rank that lags, or whose output was buffered, and not from a new start.
bool Series::IsEcho(const ProgressFigures& next, int64_t line) const {
  const ProgressFigures& last = samples_.back().figures;
  const bool same_epoch = next.epoch == last.epoch;
  if (!next.step || !(same_epoch ? next.step < last.step : next.epoch && next.epoch < last.epoch)) return false;
  if (statistic_ == Statistic::kBarRate) {
    const double clock = last.clock_seconds.value_or(0);
    return same_epoch && *next.step > 0 && next.clock_seconds > std::max(0.0, is_shared_ ? clock / 2 : clock - 3);
  }
  const bool may_be_new_epoch = !next.epoch && name_ == "loop" && *next.step < *last.step / 2;
  if (next.clock_seconds > kEarliestDateSeconds && last.clock_seconds && samples_[0].figures.clock_seconds) {
    if (*next.clock_seconds < *last.clock_seconds) return *next.clock_seconds > *samples_[0].figures.clock_seconds - 60;
    return !may_be_new_epoch && *next.clock_seconds < *last.clock_seconds + 1;
  }
  // A new start prints something first.
  const bool follows = line <= last_line_ + 2;
  return follows && !may_be_new_epoch && (is_shared_ || (statistic_ == Statistic::kRunningMean && next.epoch));
}

// The first and the last line of an epoch are often out of step, so a stride counts once it repeats.
void Series::NoteStride(const ProgressFigures& next) {
  const ProgressFigures& last = samples_.back().figures;
  if (!next.step || !last.step) return;
  const double stride = *next.step - *last.step;
  is_shared_ |= stride == 0 && statistic_ != Statistic::kBarRate && next.epoch == last.epoch;
  if (stride <= 0) return;
  if (last_stride_ == 0 || stride == last_stride_) steps_per_line_ = stride;
  last_stride_ = stride;
}

void Series::NotePace(const ProgressFigures& next, const Origin& origin) {
  const ProgressFigures& last = samples_.back().figures;
  if (lines_ < static_cast<int64_t>(kWarmUpSteps) || !last.step || !(next.step > last.step)) return;
  const double pace = next.clock_seconds && last.clock_seconds
                          ? (*next.clock_seconds - *last.clock_seconds) / (*next.step - *last.step)
                          : next.seconds[Phase::kStep].value_or(0);
  if (pace <= slowest_pace_) return;
  slowest_pace_ = pace;
  slowest_source_ = {"", origin.line, std::string(origin.text)};
}

bool Series::Restarts(const Progress& progress, const Origin& origin) const {
  const ProgressFigures& last = samples_.back().figures;
  const ProgressFigures& next = progress.figures;
  if (!(next.step < last.step || next.epoch < last.epoch) || IsEcho(WithTimestamp(progress, origin), origin.line))
    return false;
  if (next.epoch && last.epoch && *next.epoch != *last.epoch) return *next.epoch + 1 < *last.epoch;
  // A home-made loop may restart its counter with each epoch and never say so, and a bar may be any of several.
  const bool counter_is_sure = next.epoch || (counts_whole_run_ && name_ != "loop" && name_ != "table");
  return counter_is_sure && statistic_ != Statistic::kBarRate && next.step && next.step < last.step &&
         *next.step < *last.step / 2;
}

bool Series::BeginsAfter(double seconds, const Progress& progress, const Origin& origin) const {
  const ProgressFigures& last = samples_.back().figures;
  if (!progress.figures.step || !(progress.figures.step < last.step) || progress.figures.epoch > last.epoch ||
      !(last.clock_seconds > kEarliestDateSeconds))
    return false;
  return WithTimestamp(progress, origin).clock_seconds > *last.clock_seconds + seconds;
}

void Series::Add(const Progress& progress, const Origin& origin, const CollectiveTally& tally, Interludes interludes) {
  // A number that the end of the file cut short would be taken for a measurement.
  if (origin.may_be_cut && lines_ >= 2 && origin.text.size() + 2 < last_source_.text.size()) return;
  Sample sample{WithTimestamp(progress, origin),
                0,
                tally,
                statistic_ == Statistic::kBarRate && ContainsAny(origin.text, {"loss", "Loss"}),
                interludes,
                origin.line};
  if (name_ == "loop" && lines_ > 2 && CountsOtherwise(samples_.back().figures, sample.figures)) return;
  const bool is_echo = !samples_.empty() && IsEcho(sample.figures, origin.line);
  last_line_ = origin.line;
  is_shared_ |= is_echo;
  if (is_echo) return;
  if (progress.unit != StepUnit::kUnknown) unit_ = progress.unit;
  if (statistic_ == Statistic::kBarRate) counts_whole_run_ |= progress.counts_whole_run;
  may_be_other_work_ &= progress.may_be_other_work;
  if (samples_.empty()) {
    first_source_ = {"", origin.line, std::string(origin.text)};
  } else {
    NoteStride(sample.figures);
    NotePace(sample.figures, origin);
    const Sample& last = samples_.back();
    const bool restarted =
        sample.figures.step < last.figures.step || (sample.figures.epoch != last.figures.epoch && sample.figures.total);
    const bool only_closes = statistic_ == Statistic::kBarRate && last_stride_ == 0;
    sample.pass = last.pass + (restarted || (only_closes && ClosesAnotherBar(last.figures, sample.figures)));
  }
  if (last_is_off_stride_) samples_.pop_back();
  if (samples_.size() == capacity_) {
    for (size_t i = 0; 2 * i + 1 < capacity_; ++i) samples_[i] = samples_[2 * i + KeptOf(2, static_cast<int64_t>(i))];
    samples_.resize(capacity_ / 2);
    stride_ *= 2;
  }
  samples_.push_back(sample);
  last_is_off_stride_ = lines_ % stride_ != KeptOf(stride_, lines_ / stride_);
  ++lines_;
  last_source_.line = origin.line;
  last_source_.text = origin.text;
}

}  // namespace paceline
