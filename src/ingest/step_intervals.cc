#include "ingest/step_intervals.h"

#include <algorithm>
#include <utility>

#include "base/statistics.h"

namespace paceline {
namespace {

constexpr double kShortestTrustedBarSeconds = 20;
constexpr double kSecondsPerDay = 86400;
constexpr double kFewestTicks = 5;  // In an interval, or the clock's rounding would pass for warm-up.

// From the first line with one count to the first with the next.
struct Gap {
  size_t last_sample;
  double steps;
  double seconds;
  double held_seconds;     // For so long, lines went on showing the earlier count.
  bool evaluates = false;  // By a line in between.
};
using Gaps = std::vector<Gap>;

Gap Sum(std::span<const Gap> gaps) {
  Gap sum{};
  for (const Gap& gap : gaps) sum = {gap.last_sample, sum.steps + gap.steps, sum.seconds + gap.seconds};
  return sum;
}

template <typename Figure>
double MedianBy(const Gaps& gaps, Figure figure) {
  std::vector<double> values(gaps.size());
  std::ranges::transform(gaps, values.begin(), figure);
  return Median(std::move(values));
}

double PaceOf(const Gap& gap) { return gap.seconds / gap.steps; }

Gaps GapsOf(const Samples& samples, size_t begin, size_t end) {
  Gaps gaps;
  const ProgressFigures* from = nullptr;
  double held = 0;
  int64_t evaluations = samples[begin].interludes.evaluations;
  for (size_t i = begin; i < end; ++i) {
    const ProgressFigures& to = samples[i].figures;
    if (!to.step || !to.clock_seconds) continue;
    if (from == nullptr) from = &to;
    double seconds = *to.clock_seconds - *from->clock_seconds;
    if (seconds < -kSecondsPerDay / 2 && seconds > -kSecondsPerDay)
      seconds += kSecondsPerDay;  // Midnight, with no date.
    if (to.step > from->step && seconds >= 0) {
      const int64_t before = std::exchange(evaluations, samples[i].interludes.evaluations);
      gaps.push_back({i, *to.step - *from->step, held + seconds, held, evaluations > before});
    }
    held = to.step == from->step ? held + std::max(seconds, 0.0) : 0;
    from = &to;
  }
  return gaps;
}

// A count that stands still marks an evaluation or a checkpoint, and a very long gap a job that was not running.
void DropPauses(Gaps& gaps) {
  constexpr double kShortestBreakSeconds = 600;
  const double pace = MedianBy(gaps, PaceOf);
  const double unheld_pace =
      MedianBy(gaps, [](const Gap& gap) { return (gap.seconds - gap.held_seconds) / gap.steps; });
  const double usual = gaps.size() > 2 ? pace : unheld_pace;
  for (Gap& gap : gaps) {
    // A bar that is redrawn just before its count rises has held that count for the step itself.
    const bool has_own_step = std::min(gap.held_seconds, (gap.seconds - gap.held_seconds) / gap.steps) > 0.8 * usual;
    if (gap.held_seconds > (has_own_step ? 0 : 3 * usual) + 2) gap.seconds -= gap.held_seconds;
  }
  if (gaps.size() < 4) return;
  std::erase_if(gaps, [&](const Gap& gap) {
    return PaceOf(gap) > 10 * pace && gap.seconds - gap.steps * pace > kShortestBreakSeconds;
  });
}

// Only where most steps have no evaluation beside them, and so show the pace.
void DropEvaluations(Gaps& gaps, double tick) {
  constexpr double kClearFactor = 1.25;
  Gaps plain = gaps;
  std::erase_if(plain, [](const Gap& gap) { return gap.evaluates; });
  if (plain.size() == gaps.size() || plain.size() < std::max<size_t>(3, gaps.size() / 2)) return;
  const double pace = PaceOf(Sum(plain));
  std::erase_if(gaps,
                [&](const Gap& gap) { return gap.evaluates && gap.seconds > kClearFactor * pace * gap.steps + tick; });
}

// The last step may tune kernels for a smaller batch, or save the model.
void DropCoolDown(Gaps& gaps, double tick) {
  if (gaps.size() < 10) return;
  const Gap others = Sum(std::span(gaps).first(gaps.size() - 1));
  const Gap& last = gaps.back();
  if (last.steps < others.steps / 20 && last.seconds > 5 * last.steps * PaceOf(others) + 2 * tick) gaps.pop_back();
}

StepIntervals Merge(std::span<const Gap> gaps, double tick) {
  StepIntervals intervals;
  Gap open{};
  for (const Gap& gap : gaps) {
    open = {gap.last_sample, open.steps + gap.steps, open.seconds + gap.seconds};
    if (open.seconds < kFewestTicks * tick) continue;
    intervals.push_back({open.last_sample, PaceOf(open), open.steps});
    open = {};
  }
  if (open.steps > 0 && !intervals.empty()) {
    const StepInterval last = intervals.back();
    intervals.pop_back();
    open = {open.last_sample, open.steps + last.steps, open.seconds + last.seconds * last.steps};
  }
  if (open.seconds > 0) intervals.push_back({open.last_sample, PaceOf(open), open.steps});
  return intervals;
}

// How many leading gaps count steps that did not run. A resumed counter leaps in one line, or a bar races through them.
size_t CountLeaps(const Samples& samples, const Gaps& gaps, double tick, bool is_bar) {
  constexpr double kRacingFactor = 8;
  constexpr double kFewestSkipped = 20;
  constexpr double kSlowestRaceSeconds = 1;
  if (gaps.size() < 2) return 0;
  const Gap rest = Sum(std::span(gaps).subspan(1));
  const double usual_steps = MedianBy({gaps.begin() + 1, gaps.end()}, [](const Gap& gap) { return gap.steps; });
  const bool leaps = gaps[0].steps > kFewestSkipped * usual_steps &&
                     (gaps[0].seconds + tick) / gaps[0].steps < 0.8 * (rest.seconds - tick) / rest.steps;
  size_t count = leaps ? 1 : 0;
  const StepIntervals merged = Merge(gaps, tick);
  if (!is_bar || merged.size() < 3) return count;
  const double late_pace = MedianOf(IntervalSpan(merged).last(std::min<size_t>(merged.size() / 2 + 1, 5)));
  double most_missing = 2 * tick;
  Gap raced{};
  for (size_t i = 0; i + 1 < gaps.size() && raced.seconds < rest.seconds / 2; ++i) {
    if (samples[gaps[i].last_sample].shows_loss) break;
    raced = {i, raced.steps + gaps[i].steps, raced.seconds + gaps[i].seconds};
    const double missing = raced.steps * late_pace / kRacingFactor - raced.seconds;
    if (raced.steps >= kFewestSkipped && PaceOf(raced) < kSlowestRaceSeconds && missing > most_missing)
      std::tie(most_missing, count) = std::pair(missing, i + 1);
  }
  return count;
}

// Lightning's rate, and tqdm's on its closing line, is the mean since the bar began: it agrees with the bar's clock.
bool RateIsRunningMean(const ProgressFigures& figures) {
  if (!figures.step || !figures.clock_seconds || !figures.seconds[Phase::kStep]) return false;
  const double elapsed = *figures.step * *figures.seconds[Phase::kStep];
  return elapsed > *figures.clock_seconds * 0.99 && elapsed < (*figures.clock_seconds + 1) * 1.01;
}

// tqdm's rate remembers an evaluation for many redraws. Undoing its smoothing gives the single steps, if roughly.
std::optional<double> UnsmoothedPace(std::span<const Sample> drawn) {
  constexpr double kSmoothing = 0.3;
  constexpr size_t kFewestSteps = 6;
  std::vector<double> paces;
  for (size_t i = 1; i < drawn.size(); ++i) {
    const ProgressFigures& from = drawn[i - 1].figures;
    const ProgressFigures& to = drawn[i].figures;
    if (from.step && to.step == *from.step + 1 && from.seconds[Phase::kStep] && to.seconds[Phase::kStep])
      paces.push_back((*to.seconds[Phase::kStep] - (1 - kSmoothing) * *from.seconds[Phase::kStep]) / kSmoothing);
  }
  return paces.size() >= kFewestSteps && Median(paces) > 0 ? std::optional(Median(paces)) : std::nullopt;
}

// For a stretch too short for the bar's clock: its own rate, unless that is rounded to a digit or two.
StepIntervals BarRateIntervals(const Samples& samples, size_t begin, size_t end) {
  size_t last = end - 1;
  while (last > begin && samples[last - 1].figures.step == samples[last].figures.step) --last;
  while (begin < last && !(samples[begin].figures.step > 0)) ++begin;
  const std::span<const Sample> drawn(&samples[begin], last - begin + 1);
  if (drawn.size() > 2 && std::ranges::all_of(drawn, RateIsRunningMean, &Sample::figures)) {
    StepIntervals intervals = RunningMeanIntervals({drawn.begin(), drawn.end()}, Phase::kStep);
    for (StepInterval& interval : intervals) interval.last_sample += begin;
    return intervals;
  }
  if (drawn.back().interludes.evaluations > drawn.front().interludes.evaluations) {
    if (const std::optional<double> pace = UnsmoothedPace(drawn)) return {{last, *pace, *drawn.back().figures.step}};
  }
  // A smoothed rate has forgotten the warm-up, which the closing line's has not.
  if (drawn.size() > 4 && samples[last].figures.step == samples[last].figures.total) --last;
  const ProgressFigures& figures = samples[last].figures;
  if (!(figures.step > 0) || !figures.clock_seconds) return {};
  const double by_clock = (*figures.clock_seconds + 0.5) / *figures.step;
  const std::optional<double> by_rate = figures.seconds[Phase::kStep];
  const bool rate_is_coarse =
      by_rate > 4 && Near(100 / *by_rate, std::round(100 / *by_rate), 1e-6) && Near(*by_rate, by_clock, 0.5);
  if (!(by_rate > 0) && *figures.clock_seconds <= 0) return {};
  return {{last, by_rate > 0 && !rate_is_coarse ? *by_rate : by_clock, *figures.step}};
}

// Whether a bar's clock allows its rate, which in the first steps is mostly warm-up.
bool ClockAllows(std::span<const Gap> gaps, double pace) {
  if (gaps.size() > 2) gaps = gaps.subspan(1);
  const Gap sum = Sum(gaps);
  return sum.seconds < 3 || (pace * sum.steps < 1.3 * (sum.seconds + 1) && pace * sum.steps > (sum.seconds - 1) / 3);
}

double TickOf(const Samples& samples) {
  constexpr double kFineTickSeconds = 0.04;
  const bool is_whole = std::ranges::all_of(samples, [](const Sample& sample) {
    return sample.figures.clock_seconds.value_or(0) == std::floor(sample.figures.clock_seconds.value_or(0));
  });
  return is_whole ? 1 : kFineTickSeconds;
}

}  // namespace

double StepsIn(IntervalSpan intervals) {
  double steps = 0;
  for (const StepInterval& interval : intervals) steps += interval.steps;
  return steps;
}

double MeanOf(IntervalSpan intervals) {
  double seconds = 0;
  for (const StepInterval& interval : intervals) seconds += interval.seconds * interval.steps;
  const double steps = StepsIn(intervals);
  return steps > 0 ? seconds / steps : 0;
}

double MedianOf(IntervalSpan intervals) {
  std::vector<double> values;
  for (const StepInterval& interval : intervals) values.push_back(interval.seconds);
  return Median(values);
}

IntervalSpan AfterWarmUp(IntervalSpan intervals) {
  return intervals.subspan(CountWarmUp(intervals, &StepInterval::seconds, &StepInterval::steps));
}

// A line stands for the steps since the last one, so the slow first step of each epoch weighs as one step.
StepIntervals RecentIntervals(const Samples& samples, Phase phase) {
  StepIntervals intervals;
  std::vector<double> strides;
  const Sample* from = nullptr;
  for (size_t i = 0; i < samples.size(); ++i) {
    const ProgressFigures& to = samples[i].figures;
    if (!to.seconds[phase]) continue;
    const bool goes_on = from != nullptr && from->pass == samples[i].pass;
    double steps = to.step.value_or(0) - (goes_on ? from->figures.step.value_or(0) : 0);
    if (goes_on && steps > 0) strides.push_back(steps);
    if (goes_on && steps <= 0) steps = intervals.back().steps;  // Another rank's line.
    intervals.push_back({i, *to.seconds[phase], std::max(steps, 1.0)});
    from = &samples[i];
  }
  // Lines that were cut out, or steps before a restart, give no line more weight.
  const double stride = std::max(Median(std::move(strides)), 1.0);
  for (StepInterval& interval : intervals) interval.steps = std::min(interval.steps, stride);
  return intervals;
}

// Two running means and their counts give the mean in between. Rounding errors cancel when intervals are summed.
StepIntervals RunningMeanIntervals(const Samples& samples, Phase phase) {
  StepIntervals intervals;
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
  const bool starts_late = intervals.size() > 1 && intervals[0].steps > 20 * intervals[1].steps && steps_before > 0;
  if (starts_late) return {{intervals.back().last_sample, seconds_before / steps_before, steps_before}};
  return intervals;
}

ClockedSteps ClockIntervals(const Samples& samples, bool is_bar, bool keeps_evaluations) {
  ClockedSteps clocked;
  const double tick = is_bar ? 1 : TickOf(samples);
  for (size_t begin = 0, end = 0; begin < samples.size(); begin = end) {
    while (end < samples.size() && samples[end].pass == samples[begin].pass) ++end;
    Gaps gaps = GapsOf(samples, begin, end);
    const bool is_short_bar = is_bar && Sum(gaps).seconds < kShortestTrustedBarSeconds;
    DropPauses(gaps);
    if (!keeps_evaluations) DropEvaluations(gaps, tick);
    DropCoolDown(gaps, tick);
    const size_t leaps = CountLeaps(samples, gaps, tick, is_bar);
    if (leaps > 0) clocked.skipped_to = *samples[gaps[leaps - 1].last_sample].figures.step;
    StepIntervals intervals = Merge(std::span(gaps).subspan(leaps), tick);
    if (is_short_bar && leaps == 0) {
      StepIntervals by_rate = BarRateIntervals(samples, begin, end);
      clocked.by_rate = ClockAllows(gaps, MeanOf(AfterWarmUp(by_rate)));
      if (clocked.by_rate) intervals = std::move(by_rate);
    }
    clocked.intervals.insert(clocked.intervals.end(), intervals.begin(), intervals.end());
  }
  return clocked;
}

}  // namespace paceline
