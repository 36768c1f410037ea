#include "simulator/split_cost.h"

#include <algorithm>

#include "simulator/exchange_cost.h"

namespace paceline {

double RingShare(std::string_view operation, int members, bool is_gloo) {
  const bool goes_round_twice = operation == "all_reduce" || (operation == "reduce_scatter" && is_gloo);
  return RingBytes(goes_round_twice ? 1 : 0.5, members);
}

double LinkBytes(const GroupTraffic& traffic, int ranks_per_host, bool is_gloo) {
  const RankSet& group = traffic.group;
  const int block = group.stride * group.count;  // The ranks of this group and of those that interleave with it.
  if (ranks_per_host % std::max(1, block) == 0) return 0;
  return std::min(group.stride, ranks_per_host) * RingShare(traffic.operation, group.count, is_gloo) * traffic.bytes;
}

double LinkBytes(const std::vector<GroupTraffic>& groups, int ranks_per_host, bool is_gloo) {
  double sum = 0;
  for (const GroupTraffic& traffic : groups) sum += LinkBytes(traffic, ranks_per_host, is_gloo);
  return sum;
}

std::vector<GroupTraffic> GroupsOf(const ShardedJob& job) {
  const bool shards_weights = job.sharding == Sharding::kZero3 || job.sharding == Sharding::kFullyShardedDdp;
  const bool reduces_each_batch = job.sharding == Sharding::kZero2 || job.sharding == Sharding::kZero3;
  const double reduced = (reduces_each_batch ? job.micro_batches : job.updates) * job.trained_bytes;
  // Whole weights are gathered for forward and again for backward. Otherwise only the updated ones are, once.
  const double gathered = shards_weights ? 2 * job.micro_batches * job.weight_bytes : job.updates * job.trained_bytes;
  const RankSet shards{0, 1, job.shards};
  std::vector<GroupTraffic> groups = {
      {Purpose::kWeights, "all_gather", shards, gathered},
      {Purpose::kGradients, shards_weights ? "reduce_scatter" : "all_reduce", shards, reduced}};
  if (job.replicas > 1)
    groups.push_back({Purpose::kGradients, "all_reduce", {0, job.shards, job.replicas}, reduced / job.shards});
  return groups;
}

}  // namespace paceline
