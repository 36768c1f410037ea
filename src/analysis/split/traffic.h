#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/group_traffic.h"
#include "model/source.h"
#include "simulator/shard_plan.h"

namespace paceline {

struct RunAnalysis;

// What the collectives of a job that shards or splits its model move in a mean step.
struct SplitTraffic {
  std::vector<GroupTraffic> groups;  // Empty where the source gives only their sum.
  double link_bytes = 0;
  bool is_counted = true;   // Else it is worked out from the model's size.
  bool is_assumed = false;  // With a type or a number of micro-batches that the input does not give.
  double micro_batches = 1;
  std::string origin;  // Completes "... put 2 GB on the link".
  std::optional<Source> source;
  std::optional<ShardedModel> model;  // If it is sharded over all ranks, so that `--fix` covers it.
  bool is_fixed = false;              // `--fix` carried these collectives.

  // Whether a recording of each rank holds all of its waits for the others.
  bool TimesWaits() const { return !groups.empty() && groups[0].exposed_seconds; }
  double Sum(Purpose purpose, double GroupTraffic::*figure) const;
  // That of most bytes on the link.
  Purpose MainPurpose() const;
};

// From recordings, NCCL's own lines, traces, or else the model's size.
std::optional<SplitTraffic> SplitTrafficOf(const RunAnalysis& run);

// Whether the shards of one copy of the model lie on several hosts, and no other axis sends more between them.
bool ShardsAcrossHosts(const RunAnalysis& run);

// Empty unless every host is known to have as many.
std::optional<int> RanksPerHost(const RunAnalysis& run);
bool UsesGloo(const RunAnalysis& run);

// What the busiest host sends in a step, under any layout. Empty if it rests on an assumption.
std::optional<double> LinkBytesOf(const RunAnalysis& run);

}  // namespace paceline
