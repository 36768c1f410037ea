#include "ingest/timing.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/statistics.h"
#include "ingest/logged_history.h"
#include "ingest/printed_times.h"

// The warm-up is cut from the front of the step's intervals, and every other figure is averaged over the same samples.

namespace paceline {
namespace {

constexpr double kDisputeFactor = 1.35;  // Logging, and the odd checkpoint, explain less.
constexpr double kShortestWitnessSeconds = 5;

IntervalSpan From(IntervalSpan intervals, size_t first_sample) {
  while (intervals.size() > 1 && intervals[0].last_sample < first_sample) intervals = intervals.subspan(1);
  return intervals;
}

Reading ReadingOf(Gauge gauge, IntervalSpan intervals, const Source& source, double rounding_seconds = 0) {
  return {gauge, MeanOf(AfterWarmUp(intervals)), rounding_seconds, StepsIn(AfterWarmUp(intervals)), source};
}

// An ETA may run to the end of the counter or of the last epoch. Only in the first case is it steady for each step.
std::optional<Reading> ReadingByEta(const Series& series) {
  std::vector<double> paces;
  for (const Sample& sample : series.samples()) {
    const ProgressFigures& figures = sample.figures;
    if (figures.eta_seconds > 10 && figures.step && figures.total > *figures.step + 1)
      paces.push_back(*figures.eta_seconds / (*figures.total - *figures.step));
  }
  if (paces.empty()) return std::nullopt;
  const double pace = Median({paces.begin() + std::ssize(paces) / 2, paces.end()});
  const ProgressFigures& last = series.samples().back().figures;
  const bool is_steady = paces.size() > 2 && Near(pace, Median(paces), 0.1) && Near(pace, paces.back(), 0.1) &&
                         (series.samples().back().pass > 0 || last.step > last.total.value_or(0) / 2);
  if (last.epoch && !is_steady) return std::nullopt;
  return Reading{Gauge::kEta, pace, 0, 0, series.last_source()};
}

// Whether one gauge reads longer in most steps, and not only through a few pauses.
bool LiesBeyond(IntervalSpan longer, IntervalSpan shorter, double rounding_seconds) {
  return std::min(MeanOf(longer), MedianOf(longer)) >
         kDisputeFactor * (std::max(MeanOf(shorter), MedianOf(shorter)) + rounding_seconds);
}

// Holds the loop's own figure against its timestamps, and returns the intervals of the one that is taken.
StepIntervals Reconcile(const Series& series, const PrintedTimes& times, StepIntervals clocked, RankSteps& timing) {
  StepIntervals printed = times.Of(Phase::kStep);
  const double rounding = times.rounding_seconds();
  if (printed.empty()) {
    timing.clock = StepClock::kTimestamps;
    timing.readings = {ReadingOf(Gauge::kTimestamps, clocked, timing.source)};
    return clocked;
  }
  // A framework's timers with no step counter cover only the phases that they name.
  const bool has_counter = series.samples()[0].figures.step.has_value();
  timing.clock = times.is_clock() ? StepClock::kTimestamps : has_counter ? StepClock::kPrinted : StepClock::kTimers;
  const Gauge gauge = times.is_clock() ? Gauge::kTimestamps : has_counter ? Gauge::kPrinted : Gauge::kTimers;
  timing.readings = {ReadingOf(gauge, printed, timing.source, rounding)};
  if (clocked.empty()) return printed;
  // Beside the last line, the first shows how much time has passed.
  timing.readings.push_back(ReadingOf(Gauge::kTimestamps, clocked, series.first_source()));
  const IntervalSpan own = AfterWarmUp(printed);
  const IntervalSpan wall = AfterWarmUp(clocked);
  if (MeanOf(wall) * StepsIn(wall) < kShortestWitnessSeconds) return printed;

  const double data = MeanOf(AfterWarmUp(times.Of(Phase::kData)));
  const bool is_coarse = rounding > MeanOf(own) / 20 && std::abs(MeanOf(wall) - MeanOf(own)) <= 1.2 * rounding;
  const bool leaves_out_data = data > MeanOf(wall) / 8 && Near(MeanOf(own) + data, MeanOf(wall), 0.06);
  timing.is_disputed =
      !leaves_out_data && wall.size() > 1 && (LiesBeyond(wall, own, rounding) || LiesBeyond(own, wall, rounding));
  // Steps cannot add up to more time than has passed, so some lines mean something else by their figure.
  const bool has_strays = MeanOf(own) > 1.1 * MeanOf(wall) && Near(MedianOf(own), MedianOf(wall), 0.1);
  // The counter may count samples.
  if (MedianOf(own) > 3 * MedianOf(wall) && !is_coarse) return printed;
  // What a known trainer's figure covers is known.
  if (!is_coarse && (series.name() != "loop" || !(timing.is_disputed || leaves_out_data || has_strays))) return printed;
  std::swap(timing.readings[0], timing.readings[1]);
  return clocked;
}

// Untitled bars that are slow and fast by turns are two loops. Training is the one with a backward pass to pay for.
void DropFasterTurns(const Samples& samples, StepIntervals& intervals) {
  constexpr double kSmallestFactor = 1.5;
  constexpr size_t kFewestPasses = 4;
  std::vector<IntervalSpan> passes;
  for (size_t begin = 0, end = 0; begin < intervals.size(); begin = end) {
    const int64_t pass = samples[intervals[begin].last_sample].pass;
    while (end < intervals.size() && samples[intervals[end].last_sample].pass == pass) ++end;
    passes.push_back(IntervalSpan(intervals).subspan(begin, end - begin));
  }
  if (passes.size() < kFewestPasses) return;
  const size_t slow = MeanOf(passes[1]) > MeanOf(passes[2]) ? 1 : 0;
  size_t turns = 0;
  for (size_t i = 1; i < passes.size(); ++i) {
    const bool is_slow = i % 2 == slow;
    turns += MeanOf(passes[is_slow ? i : i - 1]) > kSmallestFactor * MeanOf(passes[is_slow ? i - 1 : i]);
  }
  if (10 * turns < 9 * (passes.size() - 1)) return;
  StepIntervals kept;
  for (size_t i = slow; i < passes.size(); i += 2) kept.insert(kept.end(), passes[i].begin(), passes[i].end());
  intervals = std::move(kept);
}

StepIntervals TimeBar(const Series& series, ClockedSteps clocked, RankSteps& timing) {
  DropFasterTurns(series.samples(), clocked.intervals);
  timing.clock = StepClock::kBar;
  timing.readings = {ReadingOf(clocked.by_rate ? Gauge::kBarRate : Gauge::kBarClock, clocked.intervals, timing.source)};
  const std::optional<double> rate = series.samples().back().figures.seconds[Phase::kStep];
  if (rate && !clocked.by_rate) timing.readings.push_back({Gauge::kBarRate, *rate, 0, 0, timing.source});
  return clocked.intervals;
}

std::optional<double> MeanRate(const Samples& samples) {
  StepIntervals intervals;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (const auto& rate = samples[i].figures.samples_per_second; rate > 0) intervals.push_back({i, 1 / *rate, 1});
  }
  if (intervals.empty()) return std::nullopt;
  // As with the clock, a slow last step is no part of the pace.
  if (intervals.size() >= 20 && intervals.back().seconds > 5 * MedianOf(intervals)) intervals.pop_back();
  return 1 / MeanOf(AfterWarmUp(intervals));
}

// The mean of running means would give the first steps far too much weight, so they only yield the batch.
std::optional<double> RateOf(const Series& series, std::optional<double> step_seconds) {
  std::vector<double> batches;
  for (const Sample& sample : series.samples()) {
    const ProgressFigures& figures = sample.figures;
    if (series.statistic() == Statistic::kRunningMean && figures.samples_per_second > 0 &&
        figures.seconds[Phase::kStep] > 0)
      batches.push_back(*figures.samples_per_second * *figures.seconds[Phase::kStep]);
  }
  return batches.empty() || !step_seconds ? MeanRate(series.samples()) : Median(batches) / *step_seconds;
}

void NoteExtent(const Samples& samples, double skipped_to, RankSteps& timing) {
  timing.leaps = skipped_to > 0;
  timing.first_step = std::max(samples[0].figures.step.value_or(0), skipped_to);
  timing.last_step = samples.back().figures.step.value_or(0);
  for (size_t i = 0; i < samples.size(); ++i) {
    const ProgressFigures& figures = samples[i].figures;
    if (i + 1 == samples.size() || samples[i + 1].pass != samples[i].pass)
      timing.steps_done += figures.step.value_or(0);
    if (!(figures.clock_seconds > kEarliestDateSeconds)) continue;
    timing.last_clock_seconds = figures.clock_seconds;
    if (!timing.first_clock_seconds) timing.first_clock_seconds = figures.clock_seconds;
  }
}

void SummarizePhases(const Series& series, const PrintedTimes& times, IntervalSpan all_steps, RankSteps& timing) {
  constexpr double kLargestShare = 1.25;  // Phases and steps may be averaged over different windows.
  const IntervalSpan steps = AfterWarmUp(all_steps);
  for (size_t index = 1; index < kPhaseCount; ++index) {
    const auto phase = static_cast<Phase>(index);
    const StepIntervals all = times.Of(phase);
    if (all.empty()) continue;
    const IntervalSpan kept = steps.empty() || timing.clock == StepClock::kTimestamps
                                  ? AfterWarmUp(all)
                                  : From(all, steps.size() < all_steps.size() ? steps[0].last_sample : 0);
    // No part of a step is longer than the step, so this figure is of something else.
    if (series.name() == "loop" && MeanOf(steps) > 0 && MeanOf(kept) > kLargestShare * MeanOf(steps)) continue;
    timing.seconds[phase] = std::max(0.0, MeanOf(kept));
    timing.typical_seconds[phase] = std::max(0.0, MedianOf(kept));
  }
}

std::vector<Step> PointsOf(const Samples& samples, IntervalSpan intervals) {
  constexpr size_t kMostPoints = 256;
  const std::vector<double> steps_done = StepsDone(samples);
  std::vector<Step> history;
  const size_t width = (intervals.size() + kMostPoints - 1) / kMostPoints;
  for (size_t i = 0; i < intervals.size(); i += width) {
    const IntervalSpan part = intervals.subspan(i, std::min(width, intervals.size() - i));
    history.push_back({steps_done[part.back().last_sample], MeanOf(part)});
  }
  return history;
}

void SummarizeCollectives(const Samples& samples, RankSteps& timing) {
  using Tally = CollectiveTally;
  constexpr std::array kCounts = {&Tally::calls,          &Tally::small_calls,   &Tally::reduced_bytes,
                                  &Tally::reduced_values, &Tally::sharded_bytes, &Tally::sent_bytes};
  Tally sum{.smallest_group = samples.back().tally.smallest_group};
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
    for (const auto count : kCounts) sum.*count += to.tally.*count - from.tally.*count;
    if (!to.figures.optimizer_step || !from.figures.optimizer_step) continue;
    updates += *to.figures.optimizer_step - *from.figures.optimizer_step;
    if (to.figures.optimizer_step == from.figures.optimizer_step) between_updates.push_back(bytes / done);
  }
  if (sum.calls == 0) return;
  for (const auto count : kCounts) sum.*count /= steps;
  timing.collectives_per_step = sum;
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
                   .lines = series.lines(),
                   .name = series.name(),
                   .unit = series.unit(),
                   .may_be_other_work = series.may_be_other_work(),
                   .first_line = series.first_source().line};
  const bool is_bar = series.statistic() == Statistic::kBarRate;
  const ClockedSteps clocked = !is_bar && ClockFallsBack(samples) ? ClockedSteps() : ClockIntervals(samples, is_bar);
  const std::optional<Reading> eta = ReadingByEta(series);
  const PrintedTimes times(series, clocked.intervals.empty() && eta ? eta->seconds : MedianOf(clocked.intervals));
  const StepIntervals all_steps =
      is_bar ? TimeBar(series, clocked, timing) : Reconcile(series, times, clocked.intervals, timing);
  const IntervalSpan steps = AfterWarmUp(all_steps);
  if (!(MeanOf(steps) > 0)) {
    timing.clock = StepClock::kNone;
    timing.readings.clear();
    timing.is_disputed = false;
  } else if (series.statistic() == Statistic::kSummary) {
    timing.clock = StepClock::kNone;
    timing.readings[0].gauge = Gauge::kSummary;
  } else {
    timing.seconds[Phase::kStep] = MeanOf(steps);
    timing.typical_seconds[Phase::kStep] = MedianOf(steps);
    timing.covered_seconds = MeanOf(all_steps) * StepsIn(all_steps);
    timing.steps = PointsOf(samples, steps);
    const bool evaluates = !clocked.intervals.empty() && samples.back().interludes.evaluations > 0;
    const StepIntervals whole = evaluates ? ClockIntervals(samples, is_bar, true).intervals : clocked.intervals;
    timing.history = LoggedHistory(series, steps, is_bar && !evaluates ? steps : AfterWarmUp(whole));
    const size_t third = steps.size() / 3;
    if (third > 0 && MeanOf(steps.first(third)) > 0)
      timing.drift = MeanOf(steps.last(third)) / MeanOf(steps.first(third));
  }
  if (eta) timing.readings.push_back(*eta);
  SummarizePhases(series, times, all_steps, timing);
  timing.samples_per_second = RateOf(series, timing.seconds[Phase::kStep]);
  if (const double epoch = MeanOf(AfterWarmUp(EpochIntervals(samples))); epoch > 0) timing.epoch_seconds = epoch;
  timing.trains =
      std::ranges::any_of(samples, [](const Sample& sample) { return sample.figures.step.value_or(1) > 0; });
  NoteExtent(samples, clocked.skipped_to, timing);
  SummarizeCollectives(samples, timing);
  return timing;
}

}  // namespace paceline
