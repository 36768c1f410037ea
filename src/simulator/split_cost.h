#pragma once

#include <string_view>
#include <vector>

#include "model/group_traffic.h"

// What jobs that shard or split their model send between hosts. docs/sharded.md derives it.

namespace paceline {

// The share of the whole buffer that a ring of `members` sends through each of its links. gloo does a reduce-scatter as
// an all-reduce.
double RingShare(std::string_view operation, int members, bool is_gloo);

// Out of each host, where every host has the next `ranks_per_host` ranks, and every rank is in a group like this one.
double LinkBytes(const GroupTraffic& traffic, int ranks_per_host, bool is_gloo);
double LinkBytes(const std::vector<GroupTraffic>& groups, int ranks_per_host, bool is_gloo);

enum class Sharding { kZero1, kZero2, kZero3, kFullyShardedDdp };

struct ShardedJob {
  Sharding sharding = Sharding::kFullyShardedDdp;
  double weight_bytes = 0;
  double trained_bytes = 0;  // And so those of the gradients.
  int shards = 1;
  int replicas = 1;
  double micro_batches = 1;  // In a step.
  double updates = 1;        // In a step: a fraction, where a step is one micro-batch.
};

// FSDP is taken to reduce once for each update, as it does under no_sync.
std::vector<GroupTraffic> GroupsOf(const ShardedJob& job);

}  // namespace paceline
