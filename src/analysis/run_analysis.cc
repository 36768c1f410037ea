#include "analysis/run_analysis.h"

#include <fmt/core.h>

#include "analysis/layout.h"
#include "analysis/matching.h"
#include "analysis/outcome.h"
#include "analysis/over_time/time_spent.h"

namespace paceline {
namespace {

// Only the last micro-batch of an update exchanges. Collectives that were logged or traced are counted as they came.
void SpreadOverMicroBatches(const Run& run, Traffic& traffic) {
  const double micro_batches = run.facts.Value(Measure::kAccumulation).value_or(1);
  const bool is_counted = (traffic.source && traffic.source == run.first_collective_call) || !run.Traces().empty();
  if (run.step_unit != StepUnit::kMicroBatch || micro_batches <= 1 || is_counted) return;
  traffic.gradient_bytes /= micro_batches;
  traffic.origin += fmt::format(", exchanged once in {:.0f} steps,", micro_batches);
}

}  // namespace

// Each part may read those above it.
RunAnalysis Analyze(Run observed) {
  RunAnalysis run{std::move(observed)};
  run.outcome = ExtractOutcome(run);
  run.parallelism = LayoutOf(run);
  CountSharedBatchesOnce(run.parallelism, run);
  run.split_traffic = SplitTrafficOf(run);
  run.pipeline = PipelineOf(run);
  DropUnseenCommunication(run);
  run.hang = FindHang(run);
  run.matched = MatchRanks(run.Traces());
  if (!run.parallelism.SplitsModel()) {
    run.replay = FittedReplay::Of(run);
    run.traffic = TrafficOf(run);
    if (run.traffic) SpreadOverMicroBatches(run, *run.traffic);
  }
  run.costs = CostsOf(run);
  run.data_waits = DataWaitsOf(run);
  run.communication = CommunicationOf(run);
  run.stragglers = FindStragglers(run);
  run.exchanges = ExchangesOf(run);
  run.cooperation = CooperationOf(run);
  run.cpu_use = CpuUseOf(run);
  run.waiting = WaitingOf(run);
  run.episodes = EpisodesOf(run);
  run.pause = FindPause(run);
  run.time = TimeSpentBy(run);
  run.slowing = FindSlowing(run);
  run.memory_growth = FindMemoryGrowth(run);
  run.loop_time = LoopTimeOf(run);
  run.uneven_work = UnevenWorkOf(run);
  return run;
}

}  // namespace paceline
