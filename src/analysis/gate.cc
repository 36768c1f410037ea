#include "analysis/gate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/comparison.h"
#include "analysis/over_time/pace.h"
#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr double kGrossSlowdown = 0.4;  // Beyond the threshold. No noise excuses it.
constexpr double kMostStepsFactor = 100;

// Student's, for 95% on both sides. The series is within 3% from two degrees on.
double Quantile(double degrees) {
  return degrees < 2 ? 12.7 - 8.4 * (degrees - 1)
                     : 1.96 + 2.37 / degrees + 2.82 / std::pow(degrees, 2) + 3.5 / std::pow(degrees, 3);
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

SideTime TimeOf(const Side& side, const RunAnalysis& reference, bool is_whole, PaceEstimate WholePace::*way) {
  SideTime time;
  std::vector<double> unqueued;
  for (const RunAnalysis* run : side) {
    const std::optional<Speedup> speedup = run == &reference ? Speedup() : MeasureSpeedup(reference, *run);
    if (!speedup || !(speedup->ratio > 0)) continue;
    const WholePace pace = WholePaceOf(*run);
    const PaceEstimate& own = pace.*way;
    time.raw += std::log((is_whole ? pace.factor : 1) / speedup->ratio);
    unqueued.push_back(std::log((is_whole ? own.factor : 1) / speedup->ratio));
    time.steps = std::max(time.steps, pace.steps);
    if (own.noise && (!time.noise || own.noise->variance > time.noise->variance)) time.noise = own.noise;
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
    return IsOneOf(difference.key, {"world size", "hosts", "threads", "loader workers", "usable CPUs", "tuned"});
  });
}

// A CPU that others share has spells of seconds in which it is a third slower, with no wait to show for it. The fastest
// steps escape those. They would miss a change to only some steps, which is why a large one is judged by the mean.
bool NeedsFastestSteps(const RunAnalysis& a, const RunAnalysis& b) {
  constexpr double kUnsteadyFactor = 1.1;
  constexpr double kLargeFactor = 1.7;
  if (!a.time || !b.time || a.UsesGpus() || b.UsesGpus() || b.slowing || !AskForSameCpus(a, b)) return false;
  const WholePace before = WholePaceOf(a);
  return before.unqueued.factor > kUnsteadyFactor * before.fastest.factor &&
         WholePaceOf(b).unqueued.factor / MeasureSpeedup(a, b)->ratio < kLargeFactor * before.unqueued.factor;
}

std::string Factor(double slowdown) { return fmt::format("{:.2f}x", 1 + slowdown); }

void Weigh(const Side& baseline, const Side& other, Gate& gate) {
  const bool is_whole = baseline[0]->time && other[0]->time;
  const bool by_fastest = NeedsFastestSteps(*baseline[0], *other[0]);
  const auto way = by_fastest ? &WholePace::fastest : &WholePace::unqueued;
  const SideTime a = TimeOf(baseline, *baseline[0], is_whole, way);
  const SideTime b = TimeOf(other, *baseline[0], is_whole, way);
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
  if (std::abs(raw - change) > limit / 2) {
    gate.summary += fmt::format(" {}; by the plain means it is {}.",
                                by_fastest ? "The CPU's speed varied, so each run counts by its fastest steps"
                                           : "Waits for a busy CPU are left out",
                                Factor(std::expm1(raw)));
  }

  const bool is_beyond_noise = change > margin.value_or(0) || *gate.slowdown >= gate.threshold + kGrossSlowdown;
  gate.is_slower = change >= limit && is_beyond_noise && !other[0]->DiffersByNoise();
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
