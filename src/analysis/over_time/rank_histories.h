#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/run.h"

namespace paceline {

// Other load on a host explains a loss if waits for a CPU are this share of it. Only a long one is worth a finding.
constexpr double kQueuedShare = 1.0 / 3;
constexpr double kLongQueuedLossSeconds = 60;

struct RankHistory {
  int rank = -1;
  const History* history = nullptr;
  const Recording* recording = nullptr;  // Null for a log.
};

// Of every recorded rank, in order; or else of the loop that times the run.
std::vector<RankHistory> HistoriesOf(const Run& run);

// The stretches from which a step time is taken.
std::span<const StepRecord> AfterWarmUp(const RankHistory& rank);

template <typename Figure>
double SumOver(std::span<const StepRecord> stretches, Figure figure) {
  double sum = 0;
  for (const StepRecord& stretch : stretches) sum += std::invoke(figure, stretch);
  return sum;
}

// The mean for one step; 0 for none.
template <typename Figure>
double MeanOver(std::span<const StepRecord> stretches, Figure figure) {
  return stretches.empty() ? 0 : SumOver(stretches, figure) / SumOver(stretches, &StepRecord::count);
}

// The time from the end of the first step to that of the last.
double LoopSeconds(const History& history);

// `train.py:12 in main`, and with a library's frame `train.py:12 in main, inside io.py:3 in read`.
std::string PlaceOf(const StackSample& sample);
// By the names of its frames, as the agent has read them.
std::optional<EpisodeKind> PurposeOf(const StackSample& sample);

}  // namespace paceline
