#include "ingest/printed_times.h"

#include <algorithm>

#include "base/pattern.h"
#include "base/statistics.h"

namespace paceline {
namespace {

constexpr double kAgreement = 0.25;

// A clock grows in step with the counter.
bool IsClock(const Samples& samples, Phase phase, double pace) {
  std::vector<double> slopes;
  const Sample* first = nullptr;
  const Sample* from = nullptr;
  double falls = 0;
  double earlier_passes = 0;
  for (const Sample& to : samples) {
    if (!to.figures.step || !to.figures.seconds[phase]) continue;
    if (from == nullptr) first = from = &to;
    if (to.pass != from->pass) earlier_passes += *from->figures.step;
    if (to.pass == from->pass && to.figures.step > from->figures.step) {
      slopes.push_back((*to.figures.seconds[phase] - *from->figures.seconds[phase]) /
                       (*to.figures.step - *from->figures.step));
      falls += slopes.back() <= 0;
    }
    from = &to;
  }
  // Whole seconds may stand still, and a resumed run sets its clock back.
  if (slopes.empty() || falls > static_cast<double>(slopes.size()) / 5) return false;
  const double slope = Median(slopes);
  const double last = *from->figures.seconds[phase];
  if (pace > 0 && Near(slope, pace, kAgreement)) return !Near(last, pace, kAgreement);
  if (slopes.size() < 2) return false;
  const auto began_at = [&](double steps_ago) { return steps_ago > 0 && Near(slope, last / steps_ago, 0.3); };
  if (began_at(*from->figures.step) || began_at(*from->figures.step + earlier_passes)) return true;
  // It began before the loop or after its first steps. No step grows so much, so evenly.
  const auto is_even = [&](double own) { return Near(own, slope, 0.5); };
  return pace == 0 && slopes.size() >= 4 && last > 4 * *first->figures.seconds[phase] &&
         std::ranges::count_if(slopes, is_even) > std::ssize(slopes) * 3 / 4;
}

// The mean distance from the median, as a share of it.
double Roughness(IntervalSpan intervals) {
  const double median = MedianOf(intervals);
  double sum = 0;
  for (const StepInterval& interval : intervals) sum += std::abs(interval.seconds - median);
  return median > 0 ? sum / static_cast<double>(intervals.size()) / median : HUGE_VAL;
}

// A running mean forgets the warm-up slowly, while the steps worked out from it are steady. Done to times that are no
// running mean, the same arithmetic magnifies their noise.
bool IsRunningMean(const Samples& samples) {
  const StepIntervals printed = RecentIntervals(samples, Phase::kStep);
  const StepIntervals steps = RunningMeanIntervals(samples, Phase::kStep);
  if (printed.size() < 5 || steps.size() < 5) return false;
  const double roughness = Roughness(IntervalSpan(printed).subspan(1));
  return roughness > 0.02 && Roughness(IntervalSpan(steps).subspan(1)) < roughness / 2;
}

// Whether the line leaves open what its `time` covers.
bool IsBareTime(const Series& series) {
  static const Pattern of_one_step(
      R"((?i)(?:step|iter|batch|data)[a-z]*[ _/-]?(?:time|cost|dur)|(?:/|per)[ _]?(?:it|step|batch|s)|\bdata|avg|mean|ms\b)");
  return series.name() == "loop" && series.statistic() == Statistic::kRecent && series.steps_per_line() > 1 &&
         !of_one_step.Matches(series.last_source().text);
}

// A first step is never the fastest, so if its line shows far less, the others show many steps.
bool FirstLineIsShort(const Samples& samples, double printed) {
  const ProgressFigures& first = samples[0].figures;
  return samples.size() > 2 && first.step && first.step <= 1 && first.seconds[Phase::kStep] &&
         first.seconds[Phase::kStep] < printed / 2;
}

// An epoch's last line often comes after fewer steps. If its time is shorter in proportion, it is of them all.
bool TimeFollowsStride(const Samples& samples, double printed, double usual_stride) {
  int votes = 0;
  for (size_t i = 1; i < samples.size(); ++i) {
    const ProgressFigures& from = samples[i - 1].figures;
    const ProgressFigures& to = samples[i].figures;
    if (samples[i].pass != samples[i - 1].pass || !from.step || !(to.step > from.step) || !to.seconds[Phase::kStep])
      continue;
    const double share = (*to.step - *from.step) / usual_stride;
    if (share < 0.7) votes += Near(*to.seconds[Phase::kStep], share * printed, 0.15) ? 1 : -1;
  }
  return votes > 0;
}

// Evaluations and checkpoints come at round counts, which are printed. Such a step does not stand for its neighbours.
void WeighRoundSpikes(const Samples& samples, double weight, StepIntervals& intervals) {
  constexpr double kRoundCount = 50;
  const double spike = 5 * MedianOf(intervals);
  for (StepInterval& interval : intervals) {
    const ProgressFigures& figures = samples[interval.last_sample].figures;
    if (interval.seconds > spike && figures.step && std::fmod(*figures.step, kRoundCount) == 0 &&
        !figures.seconds[Phase::kData])
      interval.steps = std::min(interval.steps, weight);
  }
}

}  // namespace

PrintedTimes::PrintedTimes(const Series& series, double pace)
    : samples_(series.samples()), is_running_mean_(series.statistic() == Statistic::kRunningMean) {
  if (series.name() == kRecordedSeries) return;
  // Megatron says that its figure is of one iteration, however evenly it grows.
  is_clock_ = !is_running_mean_ && series.name() != "megatron" && IsClock(samples_, Phase::kStep, pace);
  step_is_running_mean_ = !is_clock_ && series.name() == "loop" && IsRunningMean(samples_);
  const double printed = MedianOf(AsPrinted(Phase::kStep));
  if (!is_clock_ && pace > 0 && !Near(printed, pace, kAgreement)) {
    for (const double unit : {1.0, 1000.0}) {
      for (const double steps : {1.0, series.steps_per_line()}) {
        if (unit_ * steps_ == 1 && Near(printed / unit / steps, pace, kAgreement))
          std::tie(unit_, steps_) = std::pair(unit, steps);
      }
    }
  }
  if (!is_clock_ && !step_is_running_mean_ && pace == 0 && IsBareTime(series)) {
    // Few loops print less often, and those that skip many steps have short ones.
    const double longest_silence_seconds = series.steps_per_line() > 20 ? 100 : 300;
    if (FirstLineIsShort(samples_, printed) || TimeFollowsStride(samples_, printed, series.steps_per_line())) {
      steps_ = series.steps_per_line();
    } else {
      // A raw difference of two clock readings is mostly of all the steps between them.
      static const Pattern unit(R"(\d ?(?:s|secs?|seconds)\b)");
      is_unknown_ = printed > 1 && (printed * series.steps_per_line() > longest_silence_seconds ||
                                    !unit.Matches(series.last_source().text));
    }
  }
  if (!is_clock_ && !step_is_running_mean_ && !is_running_mean_ && steps_ == 1 && series.name() == "loop")
    spike_weight_ = 1;
  // One line cannot show that its figure is a clock, but its name may.
  static const Pattern of_all_steps("(?i)(?:train|training|total|elapsed|wall)[ _]?(?:time|clock)");
  is_unknown_ |= series.name() == "loop" && series.lines() == 1 && samples_[0].figures.step > 1 && printed > 1 &&
                 of_all_steps.Matches(series.last_source().text);
  // The first step of an epoch is like no other.
  is_unknown_ |= samples_.front().figures.epoch != samples_.back().figures.epoch &&
                 std::ranges::all_of(samples_, [](const Sample& sample) { return sample.figures.step == 0; });
  if (series.name() == "nanogpt") spike_weight_ = 0;  // Its step is known to include the evaluation.
  step_seconds_ = MeanOf(Of(Phase::kStep));
}

StepIntervals PrintedTimes::AsPrinted(Phase phase) const {
  if (is_clock_ && (phase == Phase::kStep || IsClock(samples_, phase, 0))) {
    Samples clocked = samples_;
    for (Sample& sample : clocked) sample.figures.clock_seconds = sample.figures.seconds[phase];
    return ClockIntervals(clocked, false).intervals;
  }
  return is_running_mean_ || (step_is_running_mean_ && phase == Phase::kStep) ? RunningMeanIntervals(samples_, phase)
                                                                              : RecentIntervals(samples_, phase);
}

StepIntervals PrintedTimes::Of(Phase phase) const {
  if (is_unknown_) return {};
  StepIntervals intervals = AsPrinted(phase);
  if (phase == Phase::kStep && spike_weight_) WeighRoundSpikes(samples_, *spike_weight_, intervals);
  if (steps_ > 1 && intervals.size() > 1 && samples_[intervals[0].last_sample].figures.step <= 1)
    intervals.erase(intervals.begin());
  // Beside a time of many steps, a phase that fits into one step may be of one or of all.
  if (phase != Phase::kStep && steps_ > 1 && MeanOf(intervals) / unit_ <= step_seconds_) return {};
  for (StepInterval& interval : intervals) interval.seconds /= unit_ * steps_;
  return intervals;
}

bool ClockFallsBack(const Samples& samples) {
  constexpr double kLongestDurationSeconds = 3600;  // Above it, these are the timestamps of hosts that disagree.
  double pairs = 0;
  double rises = 0;
  double falls = 0;
  for (size_t i = 1; i < samples.size(); ++i) {
    const ProgressFigures& from = samples[i - 1].figures;
    const ProgressFigures& to = samples[i].figures;
    if (samples[i].pass != samples[i - 1].pass || !from.clock_seconds || !to.clock_seconds || !(to.step > from.step))
      continue;
    if (std::max(from.clock_seconds, to.clock_seconds) > kLongestDurationSeconds) return false;
    ++pairs;
    rises += to.clock_seconds > from.clock_seconds;
    falls += to.clock_seconds < from.clock_seconds;
  }
  return falls > pairs / 5 && falls > rises / 3;
}

StepIntervals EpochIntervals(const Samples& samples) {
  Samples epochs;
  for (const Sample& sample : samples) {
    if (!(sample.figures.epoch_seconds > 0)) continue;
    ProgressFigures& figures = epochs.emplace_back(Sample{.figures = {.step = sample.figures.epoch}}).figures;
    figures.clock_seconds = figures.seconds[Phase::kStep] = sample.figures.epoch_seconds;
  }
  if (IsClock(epochs, Phase::kStep, 0)) return ClockIntervals(epochs, false).intervals;
  for (Sample& epoch : epochs) epoch.figures.step.reset();
  return RecentIntervals(epochs, Phase::kStep);
}

}  // namespace paceline
