#pragma once

#include "model/exchange.h"

// What `--fix` and `--compress` do to a job that shards one model over all its ranks. docs/sharded.md explains it.

namespace paceline {

// The agent fills this in, with the same figures on every rank.
struct ShardSetUp {
  Compression compression = Compression::kNone;
  int ranks_per_host = 1;
  int computes_on_cpus = 0;
  double link_bytes_per_second = 0;  // Out of one host.
  double free_host_bytes = 0;        // The least of any host, within its cgroup's limit.
  double allowed_host_bytes = -1;    // The user's own budget for a host, unless it is negative.
};

struct ShardPlan {
  Method gradients = Method::kStock;  // kStock leaves the whole job as it is.
  Method weight_changes = Method::kStock;
  double largest_change_share =
      0;                    // A change with more of the weights' norm is no optimizer's step, and crosses exactly.
  double budget_bytes = 0;  // Of host memory, for each rank.
};

ShardPlan PlanShards(const ShardSetUp& set_up);

// What the plan needs to know of a model, to say how much it sends.
struct ShardedModel {
  double trained_values = 0;
  double weight_value_bytes = 4;
  double gradient_value_bytes = 4;
  double crossings = 1;  // Of the gradients, in an update. More only under FSDP without no_sync.
  double updates = 1;    // In a step.
};

// Out of each host in a step, if all that the plan keeps fits its budget.
double LinkBytes(const ShardPlan& plan, const ShardedModel& model, int hosts);

}  // namespace paceline
