// The C ABI of the plan for sharded jobs, which python/paceline/agent/fix/sharded loads.

#include "host/process_usage.h"
#include "simulator/shard_plan.h"

using namespace paceline;

#pragma GCC visibility push(default)
extern "C" {

double paceline_free_host_bytes() noexcept {
  ProcessStatus status;
  ReadMemory(status);
  return status.free_host_bytes;
}

void paceline_plan_shards(const ShardSetUp* set_up, ShardPlan* plan) noexcept { *plan = PlanShards(*set_up); }

}  // extern "C"
#pragma GCC visibility pop
