#include "importers/job/layout_options.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "importers/job/option_names.h"
#include "model/layout_facts.h"

namespace paceline {
namespace {

using enum Measure;

// What a trainer does with the ranks that its sizes leave.
enum class Rest { kNotSaid, kDataParallel };

struct SizeOption {
  std::string_view name;
  Measure axis;
  Rest rest = Rest::kNotSaid;
};

constexpr SizeOption kSizeOptions[] = {
    // Megatron-LM and its descendants, NeMo and GPT-NeoX.
    {"tensor_model_parallel_size", kTensorSize, Rest::kDataParallel},
    {"pipeline_model_parallel_size", kPipelineSize, Rest::kDataParallel},
    {"model_parallel_size", kTensorSize},
    {"pipe_parallel_size", kPipelineSize},
    {"context_parallel_size", kContextSize},
    {"ds_sequence_parallel_size", kContextSize},
    {"expert_model_parallel_size", kExpertSize},
    {"moe_expert_parallel_size", kExpertSize},
    // torchtitan.
    {"data_parallel_replicate_degree", kReplicateSize},
    {"data_parallel_shard_degree", kShardSize},
    {"data_parallel_degree", kShardSize},
    {"tensor_parallel_degree", kTensorSize},
    {"pipeline_parallel_degree", kPipelineSize},
    {"context_parallel_degree", kContextSize},
    {"expert_parallel_degree", kExpertSize},
    // accelerate, the Hugging Face Trainer, Lightning, DeepSpeed and the trainers built on them.
    {"dp_replicate_size", kReplicateSize},
    {"dp_shard_size", kShardSize},
    {"tp_size", kTensorSize},
    {"autotp_size", kTensorSize},
    {"tensor_parallel_size", kTensorSize},
    {"pipeline_parallel_size", kPipelineSize},
    {"cp_size", kContextSize},
    {"sp_size", kContextSize},
    {"sequence_parallel_size", kContextSize},
    {"expert_parallel_size", kExpertSize},
};

bool EmitSize(const Line& line, std::string_view key, std::string_view value, Basis basis) {
  if (key.starts_with("parallelism_config_")) key = After(key, "config_");
  const auto* option = std::ranges::find(kSizeOptions, key, &SizeOption::name);
  if (option == std::end(kSizeOptions)) return false;
  const std::optional<int> size = ParseInt(value);
  if (key == "tp_size" && size == 1) return false;  // DeepSpeed prints this default beside the size that it uses.
  if (value == "-1" && option->axis == kShardSize) {
    line.Emit(kShardSize, kRemainingRanks, basis);
    // A flag overrides a config file, which may set other axes.
    line.Emit(kTensorSize, kUnreadSize, basis);
  } else if (size > 0 || value.starts_with('$')) {
    line.Emit(option->axis, size.value_or(kUnreadSize), basis);
    if (option->rest == Rest::kDataParallel) line.Emit(kReplicateSize, kRemainingRanks, basis);
  } else {
    return false;
  }
  return true;
}

// FSDP's strategy, by its name or by the number that accelerate's older configs give it.
bool EmitFsdpStrategy(const Line& line, std::string_view value, Basis basis) {
  if (Contains(value, "hybrid_shard") || IsOneOf(value, {"4", "5"})) {
    EmitParallelism(line, kHybridSharding, basis);
  } else if (Contains(value, "no_shard") || value == "3") {
    line.Emit(kShardSize, 1, basis);
    line.Emit(kReplicateSize, kRemainingRanks, basis);
  } else if (ContainsAny(value, {"full_shard", "shard_grad_op"}) || IsOneOf(value, {"1", "2"})) {
    EmitParallelism(line, kFsdp, basis);
    line.Emit(kShardSize, kRemainingRanks, basis);
  } else {
    return false;
  }
  return true;
}

// The technique that an option names; empty if it names none.
std::string_view NameIn(std::string_view key, std::string_view value) {
  const bool is_on = value == "true";
  if (IsOneOf(key, {"strategy", "distributed_type"})) {  // Lightning's and accelerate's.
    if (value.starts_with("ddp_sharded")) return kZero;
    if (value.starts_with("ddp") || value.ends_with("multi_gpu")) return kDdp;
    return Contains(value, "fsdp") ? kFsdp : Contains(value, "deepspeed") ? kDeepSpeed : "";
  }
  if (IsOneOf(key, {"deepspeed", "use_deepspeed"}) && (is_on || value.ends_with(".json")))
    return ContainsAny(value, {"zero1", "zero2", "zero3", "_z1", "_z2", "_z3"}) ? kZero : kDeepSpeed;
  if (key == "deepspeed" && StartsWithAny(value, {"zero1", "zero2", "zero3"})) return kZero;  // ms-swift's presets.
  if (IsOneOf(key, {"fsdp", "use_fsdp", "use_torch_fsdp2", "use_megatron_fsdp", "use_custom_fsdp"}))
    return is_on || Contains(value, "auto_wrap") ? kFsdp : "";
  if (key == "ddp_backend" && value == "fully_sharded") return kFsdp;
  if (key == "use_distributed_optimizer" && is_on) return kDistributedOptimizer;
  if (IsOneOf(key, {"num_distributed_optimizer_instances", "mics_shard_size"}) && ParseInt(value) > 1)
    return kHybridSharding;
  return "";
}

bool EmitZeroStage(const Line& line, std::string_view value, Basis basis) {
  if (!IsOneOf(value, {"0", "1", "2", "3"})) return false;
  line.Emit(kZeroStage, ParseNumber(value), basis);
  return true;
}

}  // namespace

Line AboutJob(Line line) {
  line.origin.scope = {};
  return line;
}

void EmitParallelism(const Line& line, std::string_view name, Basis basis) {
  line.Emit(Setting{SettingKind::kOption, std::string(kParallelism), std::string(name)}, basis);
}

bool EmitLayoutOption(const Line& line, std::string_view name, std::string_view value, Basis basis) {
  const std::string path = NormalOptionName(name);
  // These size a model that only generates.
  if (ContainsAny(path, {"rollout.", "vllm", "inference", "generation."})) return false;
  const std::string_view key = std::string_view(path).substr(path.rfind('.') + 1);
  const std::string word = Lower(Trim(value, "\"' ,"));
  if (EmitSize(line, key, word, basis)) return true;
  if (key == "zero_optimization_stage") return EmitZeroStage(line, word, basis);
  // A script's own option, which DeepSpeed's config file overrules.
  if (key == "zero_stage") return EmitZeroStage(line, word, std::min(basis, Basis::kConfigured));
  if (key == "strategy" && word.starts_with("deepspeed_stage_"))
    return EmitZeroStage(line, After(word, "stage_").substr(0, 1), basis);
  if ((IsOneOf(key, {"fsdp_sharding_strategy", "sharding_strategy"}) || (key == "fsdp" && !ParseInt(word))) &&
      EmitFsdpStrategy(line, word, basis))
    return true;
  const std::string_view technique = NameIn(key, word);
  if (!technique.empty()) EmitParallelism(line, technique, basis);
  return !technique.empty();
}

}  // namespace paceline
