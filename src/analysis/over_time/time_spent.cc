#include "analysis/over_time/time_spent.h"

#include <algorithm>

#include "analysis/over_time/rank_histories.h"
#include "analysis/run_analysis.h"

namespace paceline {

std::optional<TimeSpent> TimeSpentBy(const RunAnalysis& run) {
  if (!run.episodes || !run.episodes->is_recorded) return std::nullopt;
  const RankHistory first = HistoriesOf(run)[0];
  const Recording& recording = *first.recording;
  const Recurrence& checkpoints = run.episodes->Of(EpisodeKind::kCheckpoint);
  TimeSpent time{.evaluation_seconds = run.episodes->Of(EpisodeKind::kEvaluation).seconds,
                 .checkpoint_seconds = checkpoints.seconds,
                 .stall_seconds = run.episodes->Of(EpisodeKind::kStall).seconds};

  const std::span<const StepRecord> all = first.history->stretches;
  const std::span<const StepRecord> settled = AfterWarmUp(first);
  const std::span<const StepRecord> warm_up = all.first(all.size() - settled.size());
  time.warm_up_steps = settled[0].index + 1 - settled[0].count;
  time.warm_up_seconds = first.history->warm_up_seconds +
                         std::max(0.0, SumOver(warm_up, &StepRecord::wall) -
                                           SumOver(warm_up, &StepRecord::count) * MeanOver(settled, &StepRecord::wall));

  double loop_seconds = LoopSeconds(*first.history);
  // The process's own clock also covers the steps that were profiled.
  if (recording.startup_seconds && !recording.statuses.empty()) {
    const ProcessStatus& last = recording.statuses.back();
    loop_seconds = std::max(loop_seconds, last.seconds - last.idle_seconds - *recording.startup_seconds);
  }
  time.training_seconds = loop_seconds - time.evaluation_seconds - time.checkpoint_seconds - time.stall_seconds;
  if (recording.startup_seconds) {
    time.startup_seconds = *recording.startup_seconds + first.history->warm_up_seconds;
    time.training_seconds -= first.history->warm_up_seconds;
  }

  double rest = recording.idle_seconds;
  const auto take = [&](double seconds, double& part) {
    part += std::min(seconds, rest);
    rest -= std::min(seconds, rest);
  };
  take(recording.tail.pause, time.evaluation_seconds);
  if (recording.tail.saves > 0)
    take(std::max(recording.tail.save, checkpoints.seconds / std::max(1.0, checkpoints.count)),
         time.checkpoint_seconds);
  const bool stands_still = run.pause ? !run.pause->is_busy : run.hang && run.hang->has_hung;
  take(rest, stands_still                             ? time.stall_seconds
             : run.outcome.ending == Ending::kRunning ? time.training_seconds
                                                      : time.shutdown_seconds);
  return time;
}

}  // namespace paceline
