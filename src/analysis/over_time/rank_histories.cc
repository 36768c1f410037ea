#include "analysis/over_time/rank_histories.h"

#include <algorithm>

#include "base/text.h"

namespace paceline {

std::vector<RankHistory> HistoriesOf(const Run& run) {
  std::vector<RankHistory> ranks;
  for (const Fact<Recording>& fact : run.facts.Of<Recording>()) {
    if (!fact.value.history.stretches.empty()) ranks.push_back({fact.scope.rank, &fact.value.history, &fact.value});
  }
  std::ranges::sort(ranks, {}, &RankHistory::rank);
  const RankSteps* main = run.MainSteps();
  if (ranks.empty() && main != nullptr && main->history != nullptr && !run.IsDisputed())
    ranks.push_back({main->scope.rank, main->history.get()});
  return ranks;
}

std::span<const StepRecord> AfterWarmUp(const RankHistory& rank) {
  std::span<const StepRecord> stretches = rank.history->stretches;
  if (rank.recording == nullptr) return stretches;
  const std::optional<AppliedFix>& fix = rank.recording->fix;
  const double first = std::max(kWarmUpSteps, fix ? fix->since_step.value_or(0) : 0);
  while (stretches.size() > 1 && stretches[0].index < first) stretches = stretches.subspan(1);
  return stretches.subspan(CountWarmUp(stretches, &StepRecord::Pace, &StepRecord::count));
}

double LoopSeconds(const History& history) {
  double seconds = SumOver(history.stretches, &StepRecord::wall) + history.warm_up_seconds;
  for (const EpisodeTotal& total : history.totals) seconds += total.seconds;
  return seconds;
}

std::string PlaceOf(const StackSample& sample) {
  const std::string at(BaseName(sample.at));
  const std::string inside(BaseName(sample.inside));
  return at.empty() || inside.empty() ? at + inside : at + ", inside " + inside;
}

std::optional<EpisodeKind> PurposeOf(const StackSample& sample) {
  if (sample.phase == "save") return EpisodeKind::kCheckpoint;
  if (sample.phase == "evaluation") return EpisodeKind::kEvaluation;
  return std::nullopt;
}

}  // namespace paceline
