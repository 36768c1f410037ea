#include "analysis/over_time/pause.h"

#include <algorithm>

#include "analysis/over_time/rank_histories.h"
#include "analysis/run_analysis.h"

namespace paceline {
namespace {

constexpr double kShortestPauseSeconds = 8;
constexpr double kShortestPauseSteps = 10;

}  // namespace

std::optional<Pause> FindPause(const RunAnalysis& run) {
  const std::vector<RankHistory> ranks = HistoriesOf(run);
  // A recording with no status is of a release that does not say how long it has been idle.
  if (run.outcome.ending != Ending::kRunning || ranks.empty() || ranks[0].recording == nullptr ||
      ranks[0].recording->statuses.empty())
    return std::nullopt;
  Pause pause{.seconds = ranks[0].recording->idle_seconds};
  double fewest_backwards = HUGE_VAL;
  for (const RankHistory& rank : ranks) {
    const std::vector<StackSample>& samples = rank.recording->late_samples;
    pause.seconds = std::min(pause.seconds, rank.recording->idle_seconds);
    if (samples.empty()) continue;
    fewest_backwards = std::min(fewest_backwards, samples.back().backwards);
    pause.is_busy |= samples.front().progress != samples.back().progress || PurposeOf(samples.back());
  }
  const double step = MeanOver(AfterWarmUp(ranks[0]), &StepRecord::wall);
  if (pause.seconds < std::max(kShortestPauseSeconds, kShortestPauseSteps * step)) return std::nullopt;

  const StackSample* waiting = nullptr;
  for (const RankHistory& rank : ranks) {
    const std::vector<StackSample>& samples = rank.recording->late_samples;
    // On a GPU a host runs ahead, and then blocks at any line.
    if (!samples.empty() && (samples.back().phase == "backward" || samples.back().phase == "wait" ||
                             samples.back().backwards > fewest_backwards)) {
      waiting = &samples.back();
      continue;
    }
    if (pause.culprits.empty() && !samples.empty()) pause.sample = samples.back();
    pause.culprits.push_back(rank.rank);
  }
  // The rank that all wait for may be one that is not here.
  if (waiting == nullptr || std::ssize(ranks) != run.world_size) pause.culprits.clear();
  if (pause.culprits.empty() && !ranks[0].recording->late_samples.empty())
    pause.sample = ranks[0].recording->late_samples.back();
  if (pause.sample) pause.evidence.push_back(pause.sample->source);
  if (waiting != nullptr) pause.evidence.push_back(waiting->source);
  return pause;
}

}  // namespace paceline
