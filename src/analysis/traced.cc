#include "analysis/traced.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/changes.h"
#include "analysis/comparison.h"
#include "analysis/speed.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr double kFitsShare = 0.8;  // Of backward: its first gradients are not ready at once.
constexpr double kMostlyExposedShare = 0.7;

}  // namespace

TracedRun::TracedRun(const RunAnalysis& run) : run_(&run), mean_(MeanStep(run.Traces())) {}

std::optional<TracedRun> TracedRun::Of(const RunAnalysis& run) {
  if (run.facts.Of<SharedTrace>().empty() || !run.facts.Of<Recording>().empty()) return std::nullopt;
  return TracedRun(run);
}

const MatchedRanks* TracedRun::whole() const {
  return run_->matched && std::ssize(ranks()) == run_->world_size ? &*run_->matched : nullptr;
}

double TracedRun::LeastExposed() const {
  if (run_->matched) return run_->matched->exposed_transfer;
  const auto exposed = [](const Fact<SharedTrace>& rank) { return rank.value->mean[Part::kCommunication]; };
  return exposed(std::ranges::min(ranks(), {}, exposed));
}

bool TracedRun::CouldOverlap() const {
  const double transfer = run_->matched ? run_->matched->transfer : LeastExposed() + mean_.hidden_communication;
  double reducing = 0;
  double all = 0;
  for (const NameTotal& total : first().totals) {
    if (total.kind != WorkKind::kCollective) continue;
    all += total.seconds;
    if (total.name == "all_reduce" || total.name == "reduce_scatter") reducing += total.seconds;
  }
  return first().has_steps && reducing > kMostlyExposedShare * all && LeastExposed() > kMostlyExposedShare * transfer &&
         transfer < kFitsShare * mean_[Part::kBackward];
}

std::vector<size_t> TracedRun::LateRanks() const {
  std::vector<size_t> late;
  for (size_t i = 0; run_->matched && i < ranks().size(); ++i) {
    if (run_->matched->ranks[i].lateness > 0) late.push_back(i);
  }
  return late;
}

Source TracedRun::CiteCollective(size_t rank) const {
  const Trace& trace = *ranks()[rank].value;
  const auto seconds = [](const NameTotal& total) { return total.kind == WorkKind::kCollective ? total.seconds : -1; };
  const auto longest = std::ranges::max_element(trace.totals, {}, seconds);
  return longest == trace.totals.end() || seconds(*longest) < 0 ? ranks()[rank].source : SourceOf(trace, *longest);
}

const TraceChanges* SlowdownOf(const Study& study, const RunAnalysis& run) {
  for (const Comparison& comparison : study.comparisons) {
    const std::optional<TraceChanges>& changes = comparison.changes;
    if (comparison.other != study.IndexOf(run) || !changes || !comparison.speedup || changes->is_noise.value_or(false))
      continue;
    if (changes->Slowdown() > kSmallestRealSlowdown * changes->steps[1].duration &&
        std::ranges::none_of(comparison.differences, ChangesTheWork))
      return &*changes;
  }
  return nullptr;
}

const WorkChange* LargestGrowth(const TraceChanges& changes) {
  const auto grown = std::ranges::find_if(changes.work, [](const WorkChange& change) {
    return !change.is_noise && change.Growth() > 0 && change.kind != WorkKind::kCollective;
  });
  return grown == changes.work.end() ? nullptr : &*grown;
}

std::string Describe(const WorkChange& change) {
  std::string text(change.name);
  if (change.kind == WorkKind::kPython)
    return "Python in " + std::string(change.line.empty() ? change.name : change.line);
  if (FormatCalls(change.calls[0]) != FormatCalls(change.calls[1]))
    text += fmt::format(" ({} a step, against {})", FormatCalls(change.calls[1]),
                        Before(FormatCalls(change.calls[0]), " "));
  return change.line.empty() ? text : text + " at " + std::string(change.line);
}

}  // namespace paceline
