#include "ingest/timing.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/statistics.h"

// Each way of printing time is first turned into intervals: stretches of steps with a mean time. The warm-up is cut
// from the front of the step's intervals, and every other figure is averaged over the same samples.

namespace paceline {
namespace {

constexpr double kShortestClockSeconds = 5;  // Clocks often tick in whole seconds.
constexpr double kShortestTrustedBarSeconds = 20;
constexpr double kSecondsPerDay = 86400;

struct Interval {
  size_t last_sample;
  double seconds;  // Of one step.
  double steps;
};
using Intervals = std::vector<Interval>;
using Samples = std::vector<Sample>;

double MeanOf(std::span<const Interval> intervals) {
  double seconds = 0;
  double steps = 0;
  for (const Interval& interval : intervals) {
    seconds += interval.seconds * interval.steps;
    steps += interval.steps;
  }
  return steps > 0 ? seconds / steps : 0;
}

double MedianOf(std::span<const Interval> intervals) {
  std::vector<double> values;
  for (const Interval& interval : intervals) values.push_back(interval.seconds);
  return Median(values);
}

Intervals RecentIntervals(const Samples& samples, Phase phase) {
  Intervals intervals;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (const auto& seconds = samples[i].figures.seconds[phase]) intervals.push_back({i, *seconds, 1});
  }
  return intervals;
}

// Two running means and their counts give the mean in between. Rounding errors cancel when intervals are summed.
Intervals RunningMeanIntervals(const Samples& samples, Phase phase) {
  Intervals intervals;
  double steps_before = 0;
  double seconds_before = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    const ProgressFigures& figures = samples[i].figures;
    if (i > 0 && samples[i].pass != samples[i - 1].pass) steps_before = seconds_before = 0;
    if (!figures.seconds[phase] || !(figures.step > steps_before)) continue;
    const double seconds = *figures.seconds[phase] * *figures.step;
    intervals.push_back({i, (seconds - seconds_before) / (*figures.step - steps_before), *figures.step - steps_before});
    steps_before = *figures.step;
    seconds_before = seconds;
  }
  // A resumed run counts steps that its mean does not cover, so only the last mean can be trusted.
  const bool starts_late = intervals.size() > 1 && intervals[0].steps > 20 * intervals[1].steps;
  if (starts_late) return {{intervals.back().last_sample, seconds_before / steps_before, steps_before}};
  return intervals;
}

void AddClockIntervals(const Samples& samples, size_t begin, size_t end, Intervals& intervals) {
  const ProgressFigures* from = nullptr;
  const size_t first_added = intervals.size();
  for (size_t i = begin; i < end; ++i) {
    const ProgressFigures& to = samples[i].figures;
    if (!to.step || !to.clock_seconds) continue;
    if (from == nullptr) from = &to;
    const double steps = *to.step - *from->step;
    double seconds = *to.clock_seconds - *from->clock_seconds;
    if (seconds < -kSecondsPerDay / 2 && seconds > -kSecondsPerDay)
      seconds += kSecondsPerDay;  // Midnight, with no date.
    // A count that does not rise is a pause, such as validation.
    const bool paused = i > begin && to.step == samples[i - 1].figures.step && from == &samples[i - 1].figures;
    if (seconds < 0 || paused) from = &to;
    if (steps <= 0 || seconds <= 0) continue;
    const bool is_last = i + 1 == end || samples[end - 1].figures.step == to.step;
    if (seconds < kShortestClockSeconds && !is_last) continue;
    if (seconds < kShortestClockSeconds && intervals.size() > first_added) {
      Interval& last = intervals.back();
      last = {i, (last.seconds * last.steps + seconds) / (last.steps + steps), last.steps + steps};
    } else {
      intervals.push_back({i, seconds / steps, steps});
    }
    from = &to;
  }
}

// Lightning's rate, and tqdm's on its closing line, is the mean since the bar began: it agrees with the bar's clock.
bool RateIsRunningMean(const ProgressFigures& figures) {
  if (!figures.step || !figures.clock_seconds || !figures.seconds[Phase::kStep]) return false;
  const double elapsed = *figures.step * *figures.seconds[Phase::kStep];
  return elapsed > *figures.clock_seconds * 0.99 && elapsed < (*figures.clock_seconds + 1) * 1.01;
}

// For a stretch too short for the bar's clock: its own rate, unless that is rounded to a digit or two.
void AddBarRate(const Samples& samples, size_t begin, size_t end, Intervals& intervals) {
  size_t last = end - 1;
  while (last > begin && samples[last - 1].figures.step == samples[last].figures.step) --last;
  while (begin < last && !(samples[begin].figures.step > 0)) ++begin;
  const std::span<const Sample> drawn(&samples[begin], last - begin + 1);
  if (drawn.size() > 2 && std::ranges::all_of(drawn, RateIsRunningMean, &Sample::figures)) {
    for (Interval interval : RunningMeanIntervals({drawn.begin(), drawn.end()}, Phase::kStep)) {
      interval.last_sample += begin;
      intervals.push_back(interval);
    }
    return;
  }
  // A smoothed rate has forgotten the warm-up, which the closing line's has not.
  if (drawn.size() > 4 && samples[last].figures.step == samples[last].figures.total) --last;
  const ProgressFigures& figures = samples[last].figures;
  if (!(figures.step > 0) || !figures.clock_seconds) return;
  const double by_clock = (*figures.clock_seconds + 0.5) / *figures.step;
  const std::optional<double> by_rate = figures.seconds[Phase::kStep];
  const bool rate_is_coarse =
      by_rate > 4 && Near(100 / *by_rate, std::round(100 / *by_rate), 1e-6) && Near(*by_rate, by_clock, 0.5);
  if (by_rate > 0 || *figures.clock_seconds > 0) {
    intervals.push_back({last, by_rate > 0 && !rate_is_coarse ? *by_rate : by_clock, *figures.step});
  }
}

Intervals ClockIntervals(const Samples& samples, bool is_bar) {
  Intervals intervals;
  for (size_t begin = 0, end = 0; begin < samples.size(); begin = end) {
    while (end < samples.size() && samples[end].pass == samples[begin].pass) ++end;
    const ProgressFigures& first = samples[begin].figures;
    const ProgressFigures& last = samples[end - 1].figures;
    const double span = last.clock_seconds.value_or(0) - first.clock_seconds.value_or(0);
    if (is_bar && (span < kShortestTrustedBarSeconds || first.step == last.step)) {
      AddBarRate(samples, begin, end, intervals);
    } else {
      AddClockIntervals(samples, begin, end, intervals);
    }
  }
  return intervals;
}

// Some loops print as `time` the time since they began: it grows in step with the counter.
bool TimeIsElapsed(const Samples& samples) {
  std::vector<double> slopes;
  for (size_t i = 1; i < samples.size(); ++i) {
    const ProgressFigures& from = samples[i - 1].figures;
    const ProgressFigures& to = samples[i].figures;
    if (samples[i].pass != samples[i - 1].pass || !from.step || !(to.step > from.step)) continue;
    if (!from.seconds[Phase::kStep] || !(to.seconds[Phase::kStep] > from.seconds[Phase::kStep])) return false;
    slopes.push_back((*to.seconds[Phase::kStep] - *from.seconds[Phase::kStep]) / (*to.step - *from.step));
  }
  const ProgressFigures& last = samples.back().figures;
  return slopes.size() >= 2 && last.step > 0 &&
         Near(Median(slopes), last.seconds[Phase::kStep].value_or(0) / *last.step, 0.3);
}

// Others print the time since their last line, many steps ago.
double StepsPerPrintedTime(const Samples& samples, const Intervals& printed, const Intervals& clocked) {
  if (samples.size() < 2 || clocked.empty() || !samples[0].figures.step) return 1;
  const double steps_per_line = samples[1].figures.step.value_or(0) - *samples[0].figures.step;
  return steps_per_line > 1.5 && Near(MedianOf(printed), MedianOf(clocked) * steps_per_line, 0.2) ? steps_per_line : 1;
}

std::span<const Interval> AfterWarmUp(std::span<const Interval> intervals) {
  return intervals.subspan(CountWarmUp(intervals, &Interval::seconds, &Interval::steps));
}

std::span<const Interval> From(std::span<const Interval> intervals, size_t first_sample) {
  while (intervals.size() > 1 && intervals[0].last_sample < first_sample) intervals = intervals.subspan(1);
  return intervals;
}

Intervals PrintedIntervals(const Series& series, Phase phase) {
  const bool is_running = series.statistic() == Statistic::kRunningMean;
  return is_running ? RunningMeanIntervals(series.samples(), phase) : RecentIntervals(series.samples(), phase);
}

Intervals StepIntervals(const Series& series, StepClock& method) {
  Samples samples = series.samples();
  method = series.statistic() == Statistic::kBarRate ? StepClock::kBar : StepClock::kTimestamps;
  if (method == StepClock::kBar) return ClockIntervals(samples, true);
  Intervals printed = PrintedIntervals(series, Phase::kStep);
  if (printed.empty()) return ClockIntervals(samples, false);
  if (series.statistic() == Statistic::kRecent && TimeIsElapsed(samples)) {
    for (Sample& sample : samples) sample.figures.clock_seconds = sample.figures.seconds[Phase::kStep];
    return ClockIntervals(samples, false);
  }
  // A framework's timers with no step counter cover only the phases that they name.
  method = samples[0].figures.step ? StepClock::kPrinted : StepClock::kTimers;
  const double steps = StepsPerPrintedTime(samples, printed, ClockIntervals(samples, false));
  for (Interval& interval : printed) interval.seconds /= steps;
  return printed;
}

// The mean of a figure that lines print directly.
std::optional<double> MeanFigure(const Samples& samples, std::optional<double> ProgressFigures::*figure, bool is_rate) {
  Intervals intervals;
  for (size_t i = 0; i < samples.size(); ++i) {
    const std::optional<double>& value = samples[i].figures.*figure;
    if (value > 0) intervals.push_back({i, is_rate ? 1 / *value : *value, 1});
  }
  if (intervals.empty()) return std::nullopt;
  const double mean = MeanOf(AfterWarmUp(intervals));
  return is_rate ? 1 / mean : mean;
}

// Counters that start again with each epoch are added up.
std::vector<Step> HistoryOf(const Samples& samples, std::span<const Interval> intervals) {
  constexpr size_t kMostPoints = 256;
  std::vector<double> steps_done;
  double earlier_passes = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (i > 0 && samples[i].pass != samples[i - 1].pass) earlier_passes = steps_done.back();
    steps_done.push_back(samples[i].figures.step ? earlier_passes + *samples[i].figures.step : static_cast<double>(i));
  }
  std::vector<Step> history;
  const size_t width = (intervals.size() + kMostPoints - 1) / kMostPoints;
  for (size_t i = 0; i < intervals.size(); i += width) {
    const std::span<const Interval> part = intervals.subspan(i, std::min(width, intervals.size() - i));
    history.push_back({steps_done[part.back().last_sample], MeanOf(part)});
  }
  return history;
}

void SummarizeCollectives(const Samples& samples, RankSteps& timing) {
  CollectiveTally sum;
  double steps = 0;
  double updates = 0;
  std::vector<double> between_updates;
  for (size_t i = 1; i < samples.size(); ++i) {
    const Sample& from = samples[i - 1];
    const Sample& to = samples[i];
    if (to.pass != from.pass || !from.figures.step || !(to.figures.step > from.figures.step)) continue;
    const double done = *to.figures.step - *from.figures.step;
    const double bytes = to.tally.reduced_bytes - from.tally.reduced_bytes;
    steps += done;
    sum = {sum.calls + to.tally.calls - from.tally.calls,
           sum.small_calls + to.tally.small_calls - from.tally.small_calls, sum.reduced_bytes + bytes};
    if (!to.figures.optimizer_step || !from.figures.optimizer_step) continue;
    updates += *to.figures.optimizer_step - *from.figures.optimizer_step;
    if (to.figures.optimizer_step == from.figures.optimizer_step) between_updates.push_back(bytes / done);
  }
  if (sum.calls == 0) return;
  timing.collectives_per_step = {sum.calls / steps, sum.small_calls / steps, sum.reduced_bytes / steps};
  // Loops log an update either just before or just after it, so one interval in each group may hold its exchange.
  if (between_updates.size() >= 2) timing.bytes_reduced_between_updates = *std::ranges::min_element(between_updates);
  if (updates > 0) timing.micro_batches_per_update = steps / updates;
}

}  // namespace

RankSteps Summarize(const Series& series) {
  const Samples& samples = series.samples();
  RankSteps timing{.scope = series.scope(),
                   .source = series.last_source(),
                   .total_steps = samples.back().figures.total,
                   .counts_whole_run = series.counts_whole_run(),
                   .lines = series.lines()};
  const Intervals all_steps = StepIntervals(series, timing.clock);
  const std::span<const Interval> steps = AfterWarmUp(all_steps);
  if (MeanOf(steps) > 0) {
    timing.seconds[Phase::kStep] = MeanOf(steps);
    timing.typical_seconds[Phase::kStep] = MedianOf(steps);
    for (const Interval& interval : all_steps) timing.covered_seconds += interval.seconds * interval.steps;
    timing.steps = HistoryOf(samples, steps);
    const size_t third = steps.size() / 3;
    if (third > 0 && MeanOf(steps.first(third)) > 0)
      timing.drift = MeanOf(steps.last(third)) / MeanOf(steps.first(third));
  } else {
    timing.clock = StepClock::kNone;
  }
  for (size_t index = 1; index < kPhaseCount; ++index) {
    const auto phase = static_cast<Phase>(index);
    const Intervals all = PrintedIntervals(series, phase);
    if (all.empty()) continue;
    const std::span<const Interval> kept =
        steps.empty() ? AfterWarmUp(all) : From(all, steps.size() < all_steps.size() ? steps[0].last_sample : 0);
    timing.seconds[phase] = std::max(0.0, MeanOf(kept));
    timing.typical_seconds[phase] = std::max(0.0, MedianOf(kept));
  }
  timing.samples_per_second = MeanFigure(samples, &ProgressFigures::samples_per_second, true);
  timing.epoch_seconds = MeanFigure(samples, &ProgressFigures::epoch_seconds, false);
  timing.trains =
      std::ranges::any_of(samples, [](const Sample& sample) { return sample.figures.step.value_or(1) > 0; });
  SummarizeCollectives(samples, timing);
  return timing;
}

}  // namespace paceline
