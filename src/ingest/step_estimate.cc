#include "ingest/step_estimate.h"

#include <algorithm>

#include "base/pattern.h"
#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr double kDisputeFactor = 1.5;  // Two loops that count the same steps may start and end a little apart.
constexpr double kShortestStepOfBareBar = 0.005;  // A faster bar that says nothing of itself counts records or files.
constexpr double kShortestStepOfLoneBar = 0.02;   // Likewise, where nothing else times the steps.
constexpr int64_t kMostPastedLines = 20;
constexpr size_t kMostOthers = 8;
constexpr size_t kMostBarsPaired = 16;

double StepOf(const RankSteps& series) { return series.seconds[Phase::kStep].value_or(0); }
double AccumulationOf(const Run& run) { return std::max(1.0, run.facts.Value(Measure::kAccumulation).value_or(1)); }
bool IsWallClock(const RankSteps& series) {
  return series.clock != StepClock::kNone && series.clock != StepClock::kTimers;
}

bool DifferByAccumulation(const Run& run, double a, double b) {
  return AccumulationOf(run) > 1 && Near(std::max(a, b), AccumulationOf(run) * std::min(a, b), 0.15);
}

bool CountTheSame(const RankSteps& a, const RankSteps& b) {
  if (a.total_steps && b.total_steps) return a.total_steps == b.total_steps;
  if (a.clock == StepClock::kBar && b.clock == StepClock::kBar) return a.last_step == b.last_step;
  return a.last_step > 5 && Near(a.last_step, b.last_step, 0.02);
}

// By the number of updates that the trainer announced.
StepUnit UnitByTotal(const Run& run, const RankSteps& series) {
  const std::optional<double> updates = run.facts.Value(Measure::kTotalSteps);
  if (!updates || !series.total_steps) return StepUnit::kUnknown;
  const double epochs = std::max(1.0, run.facts.Value(Measure::kEpochs).value_or(1));
  const auto counts = [&](double steps) {
    return *series.total_steps == steps || (epochs > 1 && Near(*series.total_steps * epochs, steps, 0.02));
  };
  if (counts(*updates)) return StepUnit::kUpdate;
  return Near(*series.total_steps * epochs, *updates * AccumulationOf(run), 0.02) ? StepUnit::kMicroBatch
                                                                                  : StepUnit::kUnknown;
}

std::optional<Reading> FirstReading(const Run& run, Gauge gauge) {
  for (const RankSteps& series : run.series) {
    if (!series.readings.empty() && series.readings[0].gauge == gauge && !series.is_other_work)
      return series.readings[0];
  }
  return std::nullopt;
}

std::optional<Reading> Given(const Run& run, Basis basis) {
  const Fact<Quantity>* fact = run.facts.Find(Measure::kStepSeconds, basis);
  if (fact == nullptr || !(fact->value.value > 0)) return std::nullopt;
  return Reading{basis == Basis::kMeasured ? Gauge::kSummary : Gauge::kStated, fact->value.value, 0, 0, fact->source};
}

std::optional<Reading> SummaryOf(const Run& run) {
  if (SummaryCountsSkippedSteps(run)) return std::nullopt;
  const std::optional<Reading> given = Given(run, Basis::kMeasured);
  return given ? given : FirstReading(run, Gauge::kSummary);
}

// A closing figure includes start-up, evaluation and checkpoints, so it may be the longer one by far.
bool SummaryAllows(const Reading& summary, double step) {
  return summary.seconds + summary.rounding_seconds > step / kDisputeFactor && summary.seconds < 4 * step;
}

// Each of its steps is a whole pass of the other bar.
bool CountsEpochsOf(const RankSteps& outer, const RankSteps& inner) {
  // Its first redraws came before the lines that showed it.
  if (outer.clock == StepClock::kBar && inner.name == "epochs" && inner.total_steps)
    return inner.total_steps == outer.total_steps;
  if (outer.clock != StepClock::kBar || inner.clock != StepClock::kBar || !(inner.total_steps > 1)) return false;
  const double epoch = StepOf(inner) * *inner.total_steps;
  return std::abs(inner.steps_done / *inner.total_steps - outer.steps_done) <= 1 && outer.steps_done >= 1 &&
         StepOf(outer) > 0.9 * epoch && StepOf(outer) < 2 * epoch;
}

// Epochs and accumulation would make one a multiple of the other.
bool HaveUnrelatedTotals(const RankSteps& a, const RankSteps& b) {
  if (!(a.total_steps > 0 && b.total_steps > 0)) return false;
  const double ratio = std::max(*a.total_steps, *b.total_steps) / std::min(*a.total_steps, *b.total_steps);
  return !Near(ratio, std::round(ratio), 0.02);
}

// What a bare bar is held against.
struct Witnesses {
  const RankSteps* timed = nullptr;      // Of the loops that say that they train, the one that was timed longest,
  const RankSteps* first = nullptr;      // and the one that began first.
  const RankSteps* first_bar = nullptr;  // Of the bare ones.
  bool has_announced_bar = false;
  std::optional<Reading> summary;
};

bool IsOtherWork(const RankSteps& bar, const Witnesses& witnesses) {
  const double step = StepOf(bar);
  const RankSteps* timed = witnesses.timed;
  if (timed != nullptr && (CountTheSame(bar, *timed) || Near(step, StepOf(*timed), 0.25))) return false;
  if (witnesses.has_announced_bar || (step > 0 && step < kShortestStepOfBareBar)) return true;
  if (timed != nullptr && timed->covered_seconds > bar.covered_seconds / 10) return true;
  if (witnesses.summary && witnesses.first_bar != nullptr && bar.source.file == witnesses.summary->source.file &&
      witnesses.first_bar->first_line < witnesses.summary->source.line &&
      bar.first_line > witnesses.summary->source.line)
    return true;
  if (witnesses.summary) return !bar.leaps && !SummaryAllows(*witnesses.summary, step);
  const RankSteps* first = witnesses.first;
  if (step > 0 && step < kShortestStepOfLoneBar && (first == nullptr || !CountTheSame(bar, *first))) return true;
  if (first == nullptr) return !bar.total_steps && bar.lines > kMostPastedLines && bar.steps_done == bar.last_step;
  if (CountTheSame(bar, *first) || bar.source.file != first->source.file) return false;
  return bar.source.line < first->first_line || HaveUnrelatedTotals(bar, *first);
}

// People choose the number of epochs, so it is small and round. That of an epoch's batches is neither, and its bar
// opens again. A bar that was pasted by itself is taken at its word.
bool MayCountEpochs(const Run& run, const RankSteps& bar, std::span<const RankSteps> all) {
  static const Pattern names_steps(R"((?i)step|iter|batch|update|(?:epoch|ep)[ :=#\[]*\d+(?:[^\d%]|$))");
  constexpr double kShortestEpochSeconds = 1;
  if (bar.clock != StepClock::kBar || !(bar.steps_done <= bar.total_steps) || StepOf(bar) <= kShortestEpochSeconds)
    return false;
  const int64_t total = ToInt(*bar.total_steps);
  const bool is_round = total <= 100 ? total % 5 == 0 : total <= 500 && total % 50 == 0;
  const bool is_pasted = std::max(bar.lines, bar.source.line - bar.first_line) <= kMostPastedLines;
  if (!is_round || is_pasted || bar.counts_whole_run || bar.unit != StepUnit::kUnknown ||
      UnitByTotal(run, bar) != StepUnit::kUnknown || SummaryOf(run) || names_steps.Matches(bar.source.text))
    return false;
  return std::ranges::none_of(all, [&](const RankSteps& other) {
    return other.name != bar.name && other.name != "epochs" && CountTheSame(bar, other);
  });
}

// A stray line of settings can look like a step.
bool IsStrayLine(const RankSteps& series, std::span<const RankSteps> all) {
  return series.name == "loop" && series.lines == 1 && std::ranges::any_of(all, [&](const RankSteps& other) {
           return IsWallClock(other) && other.lines > kMostPastedLines && !other.may_be_other_work &&
                  other.source.file == series.source.file && other.first_line > series.first_line;
         });
}

// Such as an evaluation, once a known trainer's lines have ended.
bool FollowsTrainer(const RankSteps& series, std::span<const RankSteps> all) {
  return series.name == "loop" && std::ranges::any_of(all, [&](const RankSteps& other) {
           return other.name != "loop" && other.clock != StepClock::kBar && IsWallClock(other) &&
                  other.lines > kMostPastedLines && other.source.file == series.source.file &&
                  other.source.line < series.first_line;
         });
}

void Take(Reading reading, Estimate& estimate) {
  std::swap(reading, estimate.taken);
  estimate.others.insert(estimate.others.begin(), std::move(reading));
}

void AddOtherLoop(const Run& run, const RankSteps& main, const RankSteps& other, Estimate& estimate) {
  const Reading& reading = other.readings[0];
  const double step = estimate.taken.seconds;
  const bool is_same_unit = IsWallClock(other) && !DifferByAccumulation(run, reading.seconds, step);
  // Timers leave out the rest of the loop.
  if (estimate.taken.gauge == Gauge::kTimers && is_same_unit && reading.seconds > 1.15 * step &&
      other.covered_seconds > main.covered_seconds / 2)
    return Take(reading, estimate);
  const auto lies_beyond = [&](const RankSteps& longer, const RankSteps& shorter) {
    return std::min(StepOf(longer), *longer.typical_seconds[Phase::kStep]) >
           kDisputeFactor * (std::max(StepOf(shorter), *shorter.typical_seconds[Phase::kStep]) +
                             shorter.readings[0].rounding_seconds);
  };
  const bool disputes = is_same_unit && IsWallClock(main) && !estimate.disputed_by && CountTheSame(main, other) &&
                        (lies_beyond(main, other) || lies_beyond(other, main));
  if (disputes && main.name == "loop" && estimate.taken.gauge == Gauge::kPrinted && reading.seconds > step) {
    Take(reading, estimate);
    // A loop's own time often begins once its batch is loaded.
    if (reading.seconds > 1.2 * (step + main.seconds[Phase::kData].value_or(0)))
      estimate.disputed_by = estimate.others[0];
    return;
  }
  if (disputes) estimate.disputed_by = reading;
  estimate.others.push_back(reading);
}

Estimate EstimateFromSeries(const Run& run, const RankSteps& main) {
  Estimate estimate{main.readings[0], {main.readings.begin() + 1, main.readings.end()}};
  if (main.is_disputed && !DifferByAccumulation(run, main.readings[0].seconds, main.readings[1].seconds))
    estimate.disputed_by = main.readings[1];
  // Every rank's copy of a loop counts once.
  std::vector<std::string_view> names = {main.name};
  for (const RankSteps& other : run.series) {
    if (other.clock == StepClock::kNone || other.is_other_work || names.size() == kMostOthers ||
        std::ranges::find(names, other.name) != names.end())
      continue;
    names.push_back(other.name);
    AddOtherLoop(run, main, other, estimate);
  }
  return estimate;
}

}  // namespace

void MarkOtherWork(Run& run) {
  Witnesses witnesses;
  const auto is_bare = [&](const RankSteps& series) {
    return series.may_be_other_work && UnitByTotal(run, series) == StepUnit::kUnknown;
  };
  const size_t paired = std::min(run.series.size(), kMostBarsPaired);
  const Fact<Event>* resumed = run.facts.Find(EventKind::kResumed);
  for (RankSteps& series : run.series) {
    series.is_other_work = std::ranges::any_of(std::span(run.series).first(paired),
                                               [&](const RankSteps& inner) { return CountsEpochsOf(series, inner); });
    // Too few redraws followed the leap to show it.
    series.is_other_work |= resumed != nullptr && series.clock == StepClock::kBar && series.first_step == 0 &&
                            series.last_step >= resumed->value.number && series.last_step < resumed->value.number + 5;
    series.is_other_work |= MayCountEpochs(run, series, std::span(run.series).first(paired));
    series.is_other_work |= IsStrayLine(series, std::span(run.series).first(paired));
    series.is_other_work |= FollowsTrainer(series, std::span(run.series).first(paired));
    if (is_bare(series) && StepOf(series) >= kShortestStepOfBareBar && witnesses.first_bar == nullptr)
      witnesses.first_bar = &series;
    if (is_bare(series) || series.is_other_work || !series.trains) continue;
    witnesses.has_announced_bar |= series.may_be_other_work;
    if (IsWallClock(series) &&
        (witnesses.timed == nullptr || series.covered_seconds > witnesses.timed->covered_seconds))
      witnesses.timed = &series;
    if (series.lines > 2 && series.steps_done > 0 && witnesses.first == nullptr) witnesses.first = &series;
  }
  witnesses.summary = SummaryOf(run);
  for (RankSteps& series : run.series) series.is_other_work |= is_bare(series) && IsOtherWork(series, witnesses);
}

bool SummaryCountsSkippedSteps(const Run& run) {
  constexpr double kSmallestShare = 0.05;
  if (const Fact<Event>* resumed = run.facts.Find(EventKind::kResumed))
    return resumed->value.number > kSmallestShare * run.facts.Value(Measure::kTotalSteps).value_or(0);
  return std::ranges::any_of(run.series, [](const RankSteps& series) {
    return series.leaps && series.first_step > kSmallestShare * series.last_step;
  });
}

std::optional<Estimate> EstimateStep(const Run& run) {
  std::optional<Estimate> estimate;
  const RankSteps* main = run.MainSteps();
  if (main != nullptr) estimate = EstimateFromSeries(run, *main);
  const std::optional<Reading> summary = SummaryOf(run);
  // In a short run, start-up outweighs the steps.
  if (summary && main != nullptr && !estimate->disputed_by && IsWallClock(*main) && main->name != kRecordedSeries &&
      !SummaryAllows(*summary, estimate->taken.seconds) &&
      (summary->seconds < estimate->taken.seconds || main->covered_seconds > 300) &&
      !DifferByAccumulation(run, summary->seconds, estimate->taken.seconds))
    estimate->disputed_by = summary;
  for (const auto& reading : {summary, Given(run, Basis::kConfigured), Given(run, Basis::kStated),
                              main == nullptr ? FirstReading(run, Gauge::kEta) : std::nullopt}) {
    if (reading && estimate) estimate->others.push_back(*reading);
    if (reading && !estimate) estimate = {*reading};
  }
  if (const std::optional<Reading> flag = Given(run, Basis::kFlag)) {
    if (!estimate) return Estimate{*flag};
    Take(*flag, *estimate);
    estimate->disputed_by.reset();
  }
  return estimate;
}

StepUnit UnitOfStep(const Run& run) {
  const RankSteps* main = run.MainSteps();
  if (main == nullptr || main->name == kRecordedSeries) return StepUnit::kUnknown;
  if (main->unit != StepUnit::kUnknown) return main->unit;
  if (IsOneOf(main->name, {"megatron", "torchtitan", "deepspeed", "fairseq"})) return StepUnit::kUpdate;
  if (const StepUnit unit = UnitByTotal(run, *main); unit != StepUnit::kUnknown) return unit;
  // An epoch has as many micro-batches as the data fills.
  const std::optional<double> examples = run.facts.Value(Measure::kExamples);
  const std::optional<double> batch = run.facts.Value(Measure::kRankBatch);
  if (!examples || !batch || !run.world_size || !main->total_steps ||
      (main->counts_whole_run && main->clock != StepClock::kBar))
    return StepUnit::kUnknown;
  const double counted = *main->total_steps * *batch * *run.world_size;
  if (Near(counted * AccumulationOf(run), *examples, 0.02)) return StepUnit::kUpdate;
  return Near(counted, *examples, 0.02) ? StepUnit::kMicroBatch : StepUnit::kUnknown;
}

}  // namespace paceline
