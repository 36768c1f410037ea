#include "analysis/run_analysis.h"

#include "analysis/layout.h"
#include "analysis/matching.h"
#include "analysis/outcome.h"

namespace paceline {

// Each part may read those above it.
RunAnalysis Analyze(Run observed) {
  RunAnalysis run{std::move(observed)};
  run.outcome = ExtractOutcome(run);
  run.parallelism = LayoutOf(run);
  CountSharedBatchesOnce(run.parallelism, run);
  DropUnseenCommunication(run);
  run.hang = FindHang(run);
  run.matched = MatchRanks(run.Traces());
  if (!run.parallelism.SplitsModel()) {
    run.replay = FittedReplay::Of(run);
    run.traffic = TrafficOf(run);
  }
  run.costs = CostsOf(run);
  run.data_waits = DataWaitsOf(run);
  run.communication = CommunicationOf(run);
  run.stragglers = FindStragglers(run);
  run.exchanges = ExchangesOf(run);
  run.cooperation = CooperationOf(run);
  run.cpu_use = CpuUseOf(run);
  run.waiting = WaitingOf(run);
  return run;
}

}  // namespace paceline
