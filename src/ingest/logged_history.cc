#include "ingest/logged_history.h"

#include <algorithm>
#include <utility>

#include "base/statistics.h"
#include "importers/progress/history_builder.h"

namespace paceline {
namespace {

constexpr size_t kFewestIntervals = 4;
constexpr int64_t kMostLinesOfSave = 12;

double EpochOf(const Sample& sample) { return std::floor(sample.figures.epoch.value_or(0)); }

// Then its steps grow by design.
bool BatchGrows(const Samples& samples) {
  std::vector<double> batches;
  for (const Sample& sample : samples) {
    const ProgressFigures& figures = sample.figures;
    if (figures.samples_per_second && figures.seconds[Phase::kStep])
      batches.push_back(*figures.samples_per_second * *figures.seconds[Phase::kStep]);
  }
  const auto part = static_cast<ptrdiff_t>((batches.size() + 4) / 5);
  return Median({batches.end() - part, batches.end()}) > 1.25 * Median({batches.begin(), batches.begin() + part});
}

}  // namespace

std::vector<double> StepsDone(const Samples& samples) {
  std::vector<double> done;
  double earlier_passes = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (i > 0 && samples[i].pass != samples[i - 1].pass) earlier_passes = done.back();
    done.push_back(samples[i].figures.step ? earlier_passes + *samples[i].figures.step : static_cast<double>(i));
  }
  return done;
}

std::shared_ptr<History> LoggedHistory(const Series& series, IntervalSpan steps, IntervalSpan clocked) {
  const Samples& samples = series.samples();
  if (series.name() == kRecordedSeries || steps.size() < kFewestIntervals || BatchGrows(samples)) return nullptr;
  // Only a clock covers the time between the steps that a log prints. A coarse one blurs those that it does print.
  const bool prints_all = series.steps_per_line() == 1 && series.lines() == std::ssize(samples);
  const bool uses_clock = clocked.size() >= kFewestIntervals && !(prints_all && clocked.size() < steps.size() / 2);
  HistoryBuilder builder;
  if (!uses_clock && !prints_all) builder.IgnoreEpisodes();
  const std::vector<double> done = StepsDone(samples);
  const IntervalSpan intervals = uses_clock ? clocked : steps;
  size_t from = intervals[0].last_sample - std::min<size_t>(intervals[0].last_sample, 1);
  for (const StepInterval& interval : intervals) {
    const Sample& to = samples[interval.last_sample];
    const bool begins_epoch = samples[from].pass != to.pass || EpochOf(samples[from]) != EpochOf(to);
    while (from < interval.last_sample && samples[from].pass != to.pass) ++from;
    // Much other output shows that more went on than a save.
    const bool is_quiet =
        to.line - samples[from].line <= kMostLinesOfSave + static_cast<int64_t>(interval.last_sample - from);
    const Interludes& before = samples[std::exchange(from, interval.last_sample)].interludes;
    const bool evaluates = to.interludes.evaluations > before.evaluations;
    const double seconds = interval.seconds * interval.steps;
    builder.Add({.index = done[interval.last_sample] - 1,
                 .count = interval.steps,
                 .wall = seconds,
                 .saves = is_quiet || evaluates ? static_cast<double>(to.interludes.saves - before.saves) : 0,
                 .evaluations = static_cast<double>(to.interludes.evaluations - before.evaluations),
                 .first_data = begins_epoch ? seconds : 0},
                to.line == series.slowest_source().line ? std::optional(series.slowest_source()) : std::nullopt);
  }
  return std::make_shared<History>(std::move(builder).Finish());
}

}  // namespace paceline
