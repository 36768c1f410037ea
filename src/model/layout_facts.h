#pragma once

#include <string_view>

// The values of the facts from which analysis/layout.h works out how a job is split.

namespace paceline {

// The Quantity of an axis is its size, or one of these.
constexpr int kUnreadSize = 0;       // The job may use the axis, but this line does not give its size.
constexpr int kRemainingRanks = -1;  // The axis takes the ranks that the others leave.

// The values of the Setting kParallelism, which name a technique and give no size. A run may have several.
constexpr std::string_view kDdp = "DDP";
constexpr std::string_view kFsdp = "FSDP";
constexpr std::string_view kHybridSharding = "hybrid sharding";  // Shards inside groups, and replicates across them.
constexpr std::string_view kZero = "ZeRO";                       // Of stage 1 or higher.
constexpr std::string_view kFsdpOrZero = "FSDP or ZeRO";
constexpr std::string_view kDistributedOptimizer = "a distributed optimizer";
constexpr std::string_view kDeepSpeed = "DeepSpeed";  // It shards or not, by its ZeRO stage.
constexpr std::string_view kTensorParallelism = "tensor parallelism";
constexpr std::string_view kPipelineParallelism = "pipeline parallelism";
// All that is known of a recording that has a `sharding` note and no `layout`.
constexpr std::string_view kFsdpOrTensorParallelism = "FSDP or tensor parallelism";
constexpr std::string_view kUnrecordedDeepSpeed = "DeepSpeed with an unrecorded layout";
constexpr std::string_view kOtherSplit = "a split that the usual axes do not describe";

}  // namespace paceline
