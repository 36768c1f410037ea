#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/timing.h"
#include "model/facts.h"

namespace paceline {

// One execution of one job: what was observed, and what follows from it.
struct Run {
  std::string name;
  std::vector<std::string> files;
  int64_t first_line = 0;
  size_t order = 0;  // Its place among the inputs.
  std::optional<RunLabel> label;
  Facts facts;
  std::vector<Timing> timings;
  std::optional<Source> first_collective_call;

  // Set by Settle().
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
  bool timed_by_profile = false;  // And so with the profiler's overhead.

  std::optional<MatchedRanks> matched;  // Of its traces; set with the study.

  // In rank order.
  std::vector<const Trace*> Traces() const;
  bool Trains() const;
  bool Failed() const;
  bool IsTimed() const { return seconds[Phase::kStep] || epoch_seconds || samples_per_second; }
  bool IsTableRow() const { return label && label->is_table_row; }
  bool SpansHosts() const;
  bool UsesGpus() const;
  // Whether its processes are known to have formed a group of more than one.
  bool HasGroup() const;
  const Fact<Launch>* launch() const;
  const Fact<Transport>* FindTransport(TransportKind kind, bool carries_data) const;
  // The series that times its steps best; null if there is none.
  const Timing* MainTiming() const;
  // The best series of each rank that has one, in rank order.
  std::vector<const Timing*> RankTimings() const;
};

// Derives a run's size and speed from its facts, and gives each fact of a known process that process's rank.
void Settle(Run& run);
// Adds all that `part` observed, and settles the result.
void Absorb(Run& run, const Run& part);

}  // namespace paceline
