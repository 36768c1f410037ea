#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/facts.h"
#include "model/steps.h"

namespace paceline {

// One execution of one job: what was observed, and its size and speed, which grouping needs.
struct Run {
  std::string name;
  std::vector<std::string> files;
  int64_t first_line = 0;
  size_t order = 0;  // Its place among the inputs.
  std::optional<RunLabel> label;
  Facts facts;
  std::vector<RankSteps> series;
  std::optional<Source> first_collective_call;
  bool is_cut = false;  // A limit cut one of its files, so it may have more than was counted.

  // Set by Derive().
  std::optional<int> world_size;
  std::optional<int> launched_size;   // The processes that its command starts.
  std::optional<int> announced_size;  // The group's size by the processes' own account.
  std::optional<int> hosts;
  std::set<int> ranks;  // Those heard from.
  std::set<std::string> host_names;
  PhaseSeconds seconds;
  std::optional<double> steps_per_epoch;
  std::optional<double> epoch_seconds;
  std::optional<double> global_batch;
  std::optional<double> samples_per_second;
  std::optional<Source> timing_source;
  bool timed_by_profile = false;          // And so with the profiler's overhead.
  std::optional<Estimate> step_estimate;  // Every source of `seconds[Phase::kStep]`.
  StepUnit step_unit = StepUnit::kUnknown;

  // In rank order.
  std::vector<const Trace*> Traces() const;
  bool Trains() const;
  bool Failed() const;
  bool IsTimed() const { return seconds[Phase::kStep] || epoch_seconds || samples_per_second; }
  bool IsDisputed() const { return step_estimate && step_estimate->disputed_by; }
  bool IsTableRow() const { return label && label->is_table_row; }
  bool SpansHosts() const;
  bool UsesGpus() const;
  // Whether its processes are known to have formed a group of more than one.
  bool HasGroup() const;
  const Fact<Launch>* launch() const;
  const Fact<Transport>* FindTransport(TransportKind kind, bool carries_data) const;
  // The series that times its steps best; null if there is none.
  const RankSteps* MainSteps() const;
  // The best series of each rank that has one, in rank order.
  std::vector<const RankSteps*> StepsByRank() const;
};

// The inputs, grouped.
struct RunSet {
  std::vector<Run> runs;
  Facts machine;
  std::vector<std::string> decisions;       // How the inputs were grouped.
  bool sides_named = false;                 // The user said which run is the baseline.
  std::array<std::vector<Run>, 2> repeats;  // Further runs on each of those two sides.
};

}  // namespace paceline
