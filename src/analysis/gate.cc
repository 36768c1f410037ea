#include "analysis/gate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/comparison.h"
#include "analysis/over_time/rank_histories.h"
#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr double kLongestWarmUpSteps = 10;  // Slow steps beyond these count.
constexpr size_t kBlocks = 10;
constexpr size_t kFewestBlocks = 4;
constexpr double kGrossSlowdown = 0.4;  // Beyond the threshold. No noise excuses it.
constexpr double kMostStepsFactor = 100;

// Of a mean's logarithm.
struct Noise {
  double variance = 0;
  double degrees = 1;
};

struct Pace {
  double factor = 1;
  double unqueued_share = 1;  // What is left of it without the waits for a CPU.
  std::optional<Noise> noise;
  double steps = 0;
};

// Student's, for 95% on both sides. The series is within 3% from two degrees on.
double Quantile(double degrees) {
  return degrees < 2 ? 12.7 - 8.4 * (degrees - 1)
                     : 1.96 + 2.37 / degrees + 2.82 / std::pow(degrees, 2) + 3.5 / std::pow(degrees, 3);
}

// Neighbouring steps are alike, so the noise is that between a few long blocks of them.
std::optional<Noise> NoiseOf(std::span<const StepRecord> stretches, double seconds) {
  const size_t blocks = std::min(kBlocks, stretches.size());
  if (blocks < kFewestBlocks) return std::nullopt;
  std::vector<double> means;
  for (size_t block = 0; block < blocks; ++block) {
    const size_t begin = block * stretches.size() / blocks;
    const auto part = stretches.subspan(begin, (block + 1) * stretches.size() / blocks - begin);
    means.push_back((MeanOver(part, &StepRecord::wall) - MeanOver(part, &StepRecord::queued)) / seconds);
  }
  return Noise{VarianceOfMean(means), static_cast<double>(blocks - 1)};
}

Pace PaceOf(const RunAnalysis& run) {
  const std::vector<RankHistory> ranks = HistoriesOf(run);
  if (ranks.empty() || !(run.seconds[Phase::kStep] > 0)) return {};
  const History& history = *ranks[0].history;
  std::span<const StepRecord> stretches = AfterWarmUp(ranks[0]);
  Pace pace;
  double seconds = *run.seconds[Phase::kStep];
  if (const Recording* recording = ranks[0].recording) {
    const auto counted = std::ranges::lower_bound(history.stretches, kLongestWarmUpSteps, {}, &StepRecord::index);
    if (!recording->fix && std::to_address(counted) < stretches.data()) stretches = {counted, history.stretches.end()};
    seconds = MeanOver(stretches, &StepRecord::wall);
    for (const EpisodeTotal& total : history.totals)
      seconds += total.seconds / SumOver(history.stretches, &StepRecord::count);
    pace.factor = seconds / *run.seconds[Phase::kStep];
    double queued = 0;
    for (const RankHistory& rank : ranks) queued = std::max(queued, MeanOver(AfterWarmUp(rank), &StepRecord::queued));
    pace.unqueued_share = std::max(0.01, 1 - queued / MeanOver(AfterWarmUp(ranks[0]), &StepRecord::wall) *
                                                 MeanOver(stretches, &StepRecord::wall) / seconds);
  }
  pace.steps = SumOver(stretches, &StepRecord::count);
  pace.noise = NoiseOf(stretches, seconds * pace.unqueued_share);
  // Stalls that keep no period might as well have been fewer or more.
  if (pace.noise && !run.episodes->Of(EpisodeKind::kStall).period) {
    for (const Episode& episode : history.episodes) {
      if (episode.kind == EpisodeKind::kStall)
        pace.noise->variance += std::pow(episode.seconds / (seconds * pace.steps), 2);
    }
  }
  return pace;
}

bool EndedEarly(const RunAnalysis* run) {
  return run->outcome.EndedEarly() || run->outcome.first_failure || (run->hang && run->hang->has_hung);
}

std::string WhyIncomparable(const RunAnalysis& a, const RunAnalysis& b) {
  if (!a.IsTimed() || !b.IsTimed()) return fmt::format("nothing in {} shows its speed", a.IsTimed() ? "B" : "A");
  if (a.IsDisputed() || b.IsDisputed())
    return fmt::format("the step time of {} is disputed", a.IsDisputed() ? "A" : "B");
  if (!MeasureSpeedup(a, b)) return "they have no measure of speed in common";
  for (const Difference& difference : FindDifferences(a, b)) {
    if (ChangesTheWork(difference) && IsOneOf(difference.key, {"parameters", kModel, kGpuModel, kInputShape}))
      return fmt::format("they differ in their {}", difference.key);
  }
  return "";
}

// The mean logarithm of a side's times, each over the step time of the baseline's main run.
struct SideTime {
  double raw = 0;
  double unqueued = 0;
  std::optional<Noise> noise;
  double steps = 0;
  size_t runs = 0;
};

SideTime TimeOf(const Side& side, const RunAnalysis& reference, bool is_whole) {
  SideTime time;
  std::vector<double> unqueued;
  for (const RunAnalysis* run : side) {
    const std::optional<Speedup> speedup = run == &reference ? Speedup() : MeasureSpeedup(reference, *run);
    if (!speedup || !(speedup->ratio > 0)) continue;
    Pace pace = PaceOf(*run);
    if (!is_whole) pace.factor = pace.unqueued_share = 1;
    time.raw += std::log(pace.factor / speedup->ratio);
    unqueued.push_back(std::log(pace.factor * pace.unqueued_share / speedup->ratio));
    time.steps = std::max(time.steps, pace.steps);
    if (pace.noise && (!time.noise || pace.noise->variance > time.noise->variance)) time.noise = pace.noise;
  }
  time.runs = unqueued.size();
  const auto runs = static_cast<double>(std::max<size_t>(1, time.runs));
  time.raw /= runs;
  time.unqueued = std::reduce(unqueued.begin(), unqueued.end()) / runs;
  if (time.noise) time.noise->variance /= runs;
  if (runs > 1 && (!time.noise || VarianceOfMean(unqueued) > time.noise->variance))
    time.noise = {VarianceOfMean(unqueued), runs - 1};
  return time;
}

// By Welch's rule.
std::optional<double> MarginOf(const SideTime& a, const SideTime& b) {
  if (!a.noise || !b.noise) return std::nullopt;
  const double variance = a.noise->variance + b.noise->variance;
  if (!(variance > 0)) return 0;
  const double spread =
      std::pow(a.noise->variance, 2) / a.noise->degrees + std::pow(b.noise->variance, 2) / b.noise->degrees;
  return Quantile(std::max(1.0, variance * variance / spread)) * std::sqrt(variance);
}

// Then a change in the waits for a CPU comes from other load on the host.
bool AskForSameCpus(const RunAnalysis& a, const RunAnalysis& b) {
  return std::ranges::none_of(FindDifferences(a, b), [](const Difference& difference) {
    return IsOneOf(difference.key, {"world size", "hosts", "threads", "loader workers", "usable CPUs"});
  });
}

std::string Factor(double slowdown) { return fmt::format("{:.2f}x", 1 + slowdown); }

void Weigh(const Side& baseline, const Side& other, Gate& gate) {
  const bool is_whole = baseline[0]->time && other[0]->time;
  const SideTime a = TimeOf(baseline, *baseline[0], is_whole);
  const SideTime b = TimeOf(other, *baseline[0], is_whole);
  const double raw = b.raw - a.raw;
  const double change = AskForSameCpus(*baseline[0], *other[0]) ? b.unqueued - a.unqueued : raw;
  const double limit = std::log1p(gate.threshold);
  const std::optional<double> margin = MarginOf(a, b);
  gate.slowdown = std::expm1(change);
  gate.summary =
      fmt::format("B takes {} as long as A{}", Factor(*gate.slowdown), is_whole ? " over the whole run" : "");
  if (margin) {
    gate.low = std::expm1(change - *margin);
    gate.high = std::expm1(change + *margin);
    gate.summary += fmt::format(", with a 95% interval of {} to {}", Factor(*gate.low), Factor(*gate.high));
  }
  gate.summary += fmt::format(". The threshold is {}.", Factor(gate.threshold));
  if (a.runs + b.runs > 2)
    gate.summary += fmt::format(" A has {} and B has {}.", Plural(static_cast<double>(a.runs), "run"), b.runs);
  if (std::abs(raw - change) > limit / 2)
    gate.summary += fmt::format(" Waits for a busy CPU are left out; with them it is {}.", Factor(std::expm1(raw)));

  const bool is_beyond_noise = change > margin.value_or(0) && !other[0]->DiffersByNoise();
  gate.is_slower =
      change >= limit &&
      (is_beyond_noise || (*gate.slowdown >= gate.threshold + kGrossSlowdown && !other[0]->DiffersByNoise()));
  gate.result = gate.is_slower                        ? GateResult::kRegression
                : change + margin.value_or(0) < limit ? GateResult::kPassed
                                                      : GateResult::kUndecided;
  if (gate.result != GateResult::kUndecided) return;
  gate.summary += " The noise is too large to decide.";
  if (!(margin > 0)) return;
  const double factor = std::pow(*margin / std::max(change >= limit ? change : limit - change, limit / 4), 2);
  gate.steps_needed = std::ceil(std::clamp(factor, 2.0, kMostStepsFactor) * std::max(a.steps, b.steps) / 10) * 10;
  gate.summary +=
      fmt::format(" About {:.0f} steps in each run, or repeats of both, should decide it.", *gate.steps_needed);
}

}  // namespace

double WholeRunFactor(const RunAnalysis& run) { return PaceOf(run).factor; }

bool IsRepeat(const RunAnalysis& run, const RunAnalysis& of) {
  return run.facts.Of<Recording>().empty() == of.facts.Of<Recording>().empty() && !AreAttemptsOfOneJob(run, of) &&
         std::ranges::none_of(FindDifferences(of, run), &Difference::bears_on_speed);
}

Gate Judge(const Side& baseline, const Side& other, double threshold) {
  Gate gate{.threshold = threshold};
  const std::string obstacle = WhyIncomparable(*baseline[0], *other[0]);
  if (obstacle.empty()) {
    Weigh(baseline, other, gate);
  } else {
    gate.summary = fmt::format("The runs cannot be compared, since {}.", obstacle);
  }
  for (const Side* side : {&baseline, &other}) {
    const auto ended = std::ranges::find_if(*side, EndedEarly);
    if (ended == side->end()) continue;
    gate.result = side == &other ? GateResult::kFailedRun : GateResult::kIncomparable;
    gate.summary = fmt::format("{} {} before its end, so the gate cannot pass.", side == &other ? "B" : "A",
                               (*ended)->outcome.ending == Ending::kKilled ? "was killed" : "failed");
    gate.steps_needed.reset();
  }
  return gate;
}

}  // namespace paceline
