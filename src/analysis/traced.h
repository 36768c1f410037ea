#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/study.h"

namespace paceline {

// A run whose profiler traces are its best evidence of where a step goes.
class TracedRun {
 public:
  // Empty if it has none, or has a recording too, whose steps bear no profiler's overhead.
  static std::optional<TracedRun> Of(const RunAnalysis& run);

  const std::vector<Fact<SharedTrace>>& ranks() const { return run_->facts.Of<SharedTrace>(); }
  const Trace& first() const { return *ranks()[0].value; }
  const StepTimes<double>& mean() const { return mean_; }
  // Null unless every rank is here and their collectives match: else a missing rank may be the late one.
  const MatchedRanks* whole() const;

  // The exposed communication that no rank here could be blamed for.
  double LeastExposed() const;
  // Whether most of the transfer is exposed though it would fit behind backward.
  bool CouldOverlap() const;
  // Indices in ranks().
  std::vector<size_t> LateRanks() const;
  // The rank's longest kind of collective.
  Source CiteCollective(size_t rank) const;

 private:
  explicit TracedRun(const RunAnalysis& run);

  const RunAnalysis* run_;
  StepTimes<double> mean_;
};

// Against the same work in another traced run, if this one is slower beyond noise. Else null.
const TraceChanges* SlowdownOf(const Study& study, const RunAnalysis& run);

// The first of the changes that grew, other than waiting for collectives. Null if there is none.
const WorkChange* LargestGrowth(const TraceChanges& changes);
// `aten::copy_ (40 calls a step, from 2) at train.py(12): step`
std::string Describe(const WorkChange& change);

}  // namespace paceline
