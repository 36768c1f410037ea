#include "analysis/run_analysis.h"

#include "analysis/layout.h"
#include "analysis/matching.h"
#include "analysis/outcome.h"

namespace paceline {

RunAnalysis Analyze(Run observed) {
  RunAnalysis run{std::move(observed)};
  run.outcome = OutcomeOf(run);
  run.parallelism = LayoutOf(run);
  run.matched = MatchRanks(run.Traces());
  return run;
}

}  // namespace paceline
