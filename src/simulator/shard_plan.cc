#include "simulator/shard_plan.h"

#include <algorithm>

namespace paceline {
namespace {

// From these rates on, a shard comes from another host about as fast as from the cache: over PCIe on a GPU, and through
// a comparison and a copy on a CPU.
constexpr double kFastLinkForGpus = 40e9 / 8;
constexpr double kFastLinkForCpus = 5e9 / 8;
// No trial picks the bits here, so `auto` takes 4 only where even 8 would cost 5 s a step for 7B parameters.
constexpr double kSlowLink = 12e9 / 8;
// The rest is for what the job allocates later: optimizer state, loaders' workers and a whole checkpoint.
constexpr double kShareOfFreeMemory = 1.0 / 3;
constexpr double kLargestChangeShare = 0.1;

double ValueBytes(Method method, double exact_bytes) {
  return std::min(exact_bytes, IsLossy(method) ? SpecOf(method).wire_bits / 8 : exact_bytes);
}

}  // namespace

ShardPlan PlanShards(const ShardSetUp& set_up) {
  const double rate = set_up.link_bytes_per_second;
  const std::optional<Method> asked = FixedMethodOf(set_up.compression);
  if (!asked && rate >= (set_up.computes_on_cpus != 0 ? kFastLinkForCpus : kFastLinkForGpus)) return {};
  const Method chosen = set_up.compression == Compression::kNone ? Method::kExact
                        : rate < kSlowLink                       ? kFewestAdvised
                                                                 : Method::k8Bits;
  const Method gradients = asked.value_or(chosen);
  const double host_bytes = set_up.allowed_host_bytes < 0 ? kShareOfFreeMemory * set_up.free_host_bytes
                                                          : std::min(set_up.allowed_host_bytes, set_up.free_host_bytes);
  return {.gradients = gradients,
          // Forward computes with a weight's error, while the optimizer's averages smooth a gradient's.
          .weight_changes = BitsOf(gradients) < BitsOf(kFewestAdvised) ? kFewestAdvised : gradients,
          .largest_change_share = kLargestChangeShare,
          .budget_bytes = std::max(0.0, host_bytes) / set_up.ranks_per_host};
}

double LinkBytes(const ShardPlan& plan, const ShardedModel& model, int hosts) {
  const double value_bytes = ValueBytes(plan.weight_changes, model.weight_value_bytes) +
                             model.crossings * ValueBytes(plan.gradients, model.gradient_value_bytes);
  return model.updates * model.trained_values * value_bytes * (hosts - 1) / hosts;
}

}  // namespace paceline
