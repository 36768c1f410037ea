#pragma once

#include <optional>
#include <vector>

#include "analysis/communication.h"
#include "analysis/conduct.h"
#include "analysis/costs.h"
#include "analysis/fitted_replay.h"
#include "analysis/hang/hang.h"
#include "analysis/over_time/episodes.h"
#include "analysis/over_time/loop_time.h"
#include "analysis/over_time/pause.h"
#include "analysis/over_time/trends.h"
#include "analysis/over_time/uneven_work.h"
#include "analysis/split/pipeline.h"
#include "analysis/split/traffic.h"
#include "analysis/stragglers.h"
#include "analysis/traffic.h"
#include "model/layout.h"
#include "model/outcome.h"
#include "model/run.h"

namespace paceline {

struct RunAnalysis;

struct Speedup {
  double ratio = 1;  // The other run's throughput over the baseline's.
  std::optional<double> efficiency;
  std::string method;
};

// A run measured against another.
struct Contrast {
  const RunAnalysis* reference;
  Speedup speedup;    // Of the run, over the reference.
  double lost_share;  // Of the run's step, against the reference's pace for each rank.
};

// A run with all that follows from its facts, whichever source gave them. It is computed once, and checks only read it.
// What no source shows is absent.
struct RunAnalysis : Run {
  Outcome outcome;
  Parallelism parallelism;
  std::optional<Hang> hang;
  std::optional<MatchedRanks> matched;
  std::optional<FittedReplay> replay;
  std::optional<Traffic> traffic;
  std::optional<SplitTraffic> split_traffic;
  std::optional<Pipeline> pipeline;
  std::vector<RankCosts> costs;
  std::vector<DataWait> data_waits;
  std::optional<Communication> communication;
  std::optional<Stragglers> stragglers;
  std::optional<Exchanges> exchanges;
  std::optional<Cooperation> cooperation;
  std::vector<CpuUse> cpu_use;
  std::optional<Waiting> waiting;
  std::optional<Episodes> episodes;
  std::optional<Pause> pause;
  std::optional<TimeSpent> time;
  std::optional<Slowing> slowing;
  std::optional<MemoryGrowth> memory_growth;
  std::optional<LoopTime> loop_time;
  std::optional<UnevenWork> uneven_work;

  // Set with the study, from the other runs.
  std::optional<Contrast> scaling_loss;    // Against the run with fewer ranks or hosts that it falls furthest short of.
  const Comparison* comparison = nullptr;  // With the baseline.
  const TraceChanges* slowdown = nullptr;  // Against the same work in the baseline, if it is slower beyond noise.

  // Whether its step is known without a profiler's overhead.
  bool HasTrueStep() const { return seconds[Phase::kStep] && !timed_by_profile; }
  // Whether its step differs from the baseline's only as much as its own steps differ from each other.
  bool DiffersByNoise() const {
    return timed_by_profile && comparison != nullptr && comparison->changes && comparison->changes->is_noise == true;
  }
  bool TimesSplitWaits() const { return split_traffic && split_traffic->TimesWaits(); }
  // The share of the step that a change would win back, by replay.
  std::optional<double> GainOf(Change change) const {
    return replay ? std::optional(replay->GainOf(change)) : std::nullopt;
  }
};

RunAnalysis Analyze(Run observed);

}  // namespace paceline
