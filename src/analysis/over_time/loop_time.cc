#include "analysis/over_time/loop_time.h"

#include <algorithm>

#include "analysis/over_time/rank_histories.h"
#include "analysis/run_analysis.h"

namespace paceline {

std::optional<LoopTime> LoopTimeOf(const RunAnalysis& run) {
  // A framework that splits the model does much of its own work between the phases.
  const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run);
  if (recordings.empty() || run.parallelism.SplitsModel()) return std::nullopt;
  std::optional<LoopTime> least;
  for (const RankHistory& rank : HistoriesOf(run)) {
    if (rank.recording == nullptr) continue;
    const std::span<const StepRecord> steps = AfterWarmUp(rank);
    LoopTime own{.seconds = MeanOver(steps, &StepRecord::Rest) - MeanOver(steps, &StepRecord::queued),
                 .step_seconds = LoopSeconds(*rank.history) / SumOver(rank.history->stretches, &StepRecord::count),
                 .steps = SumOver(steps, &StepRecord::count),
                 .samples = rank.recording->loop_samples};
    const std::vector<LoopLine>& lines = rank.recording->loop_lines;
    if (const auto line = std::ranges::max_element(lines, {}, &LoopLine::samples); line != lines.end()) {
      own.samples_at_line = line->samples;
      own.line = line->latest;
    }
    if (!least || own.seconds < least->seconds) least = own;
  }
  if (least) least->source = recordings[0]->source;
  return least;
}

}  // namespace paceline
