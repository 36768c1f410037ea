// What trainers print about how a job is split over its ranks, and what stack frames and sentences give away.

#include <algorithm>
#include <map>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/layout_options.h"
#include "importers/registry.h"
#include "model/layout_facts.h"

namespace paceline {
namespace {

using enum Measure;

// The names that trainers give to the axes.
std::optional<Measure> AxisNamed(std::string_view name) {
  if (IsOneOf(name, {"data", "ddp", "dp", "dp_replicate"})) return kReplicateSize;
  if (name == "dp_shard") return kShardSize;
  if (IsOneOf(name, {"tensor", "model", "tp"})) return kTensorSize;
  if (IsOneOf(name, {"pipeline", "pipe", "pp"})) return kPipelineSize;
  if (IsOneOf(name, {"context", "sequence", "cp"})) return kContextSize;
  if (IsOneOf(name, {"expert", "ep"})) return kExpertSize;
  return std::nullopt;
}

void EmitAxis(const Line& line, std::string_view name, std::optional<double> size) {
  if (const std::optional<Measure> axis = AxisNamed(name); axis && size > 0) line.Emit(*axis, size);
}

// `tensor-model-parallel size: 2`, or `initializing tensor model parallel with size 2`. Megatron gives the ranks that
// are left to data parallelism.
void MegatronSize(const Line& line, const Match& match) {
  if (match[1].empty()) EmitAxis(line, match[2], match.Number(3));
  line.Emit(kReplicateSize, kRemainingRanks);
}

void NemoGroup(const Line& line, const Match& match) {
  EmitAxis(line, match[1], static_cast<double>(Split(match[2], ",").size()));
}

// The last rank's coordinates, such as `pipe=1, data=3, model=1`, are each one less than their axis's size.
void DeepSpeedTopology(const Line& line, const Match& match) {
  // Under a pipeline, what DeepSpeed's config calls the world size is only the data axis.
  line.Emit(kWorldSize, match.Number(2).value_or(0) + 1);
  for (const std::string_view part : Split(match[1], ","))
    EmitAxis(line, Before(part, "="), NumberAfter(part, "=").value_or(-1) + 1);
}

// `pp=1, dp_replicate=1, dp_shard=8, cp=1, tp=1, ep=1`.
void TitanSizes(const Line& line, const Match& match) {
  for (const std::string_view part : Split(match[1], ",")) EmitAxis(line, Before(part, "="), NumberAfter(part, "="));
}

// Until 2025: `['dp_shard', 'tp'], [4, 2]`, which leaves out the axes of size 1.
void TitanMesh(const Line& line, const Match& match) {
  const std::vector<std::string_view> names = Split(match[1], ",");
  const std::vector<std::string_view> counts = Split(match[2], ",");
  std::map<std::string_view, double> sizes;
  for (size_t i = 0; i < std::min(names.size(), counts.size()) && !names[i].empty(); ++i)
    sizes[Trim(names[i], "'")] = ParseNumber(counts[i]).value_or(1);
  const auto take = [&](std::string_view name) {
    const auto entry = sizes.extract(name);
    return entry ? entry.mapped() : 1;
  };
  if (sizes.contains("dp_shard_mod_ep")) {
    // Experts borrow their ranks from the shards and the context. Whether they also take the tensor axis is not said.
    const double borrowed = take("dp_shard_in_ep");
    sizes["dp_shard"] = take("dp_shard_mod_ep") * borrowed;
    sizes["ep"] = borrowed * (sizes.contains("cp") ? sizes["cp"] : 1);
    if (sizes.contains("tp")) EmitParallelism(line, kOtherSplit, Basis::kMeasured);
  }
  // Whether `dp` is sharded shows only in a later line, `Applied FSDP` or `Applied DDP`. Sharding is the default.
  if (sizes.contains("dp")) {
    EmitParallelism(line, kFsdp, Basis::kConfigured);
  } else {
    sizes.try_emplace("dp_replicate", 1);
    sizes.try_emplace("dp_shard", 1);
  }
  for (const std::string_view name : {"tp", "pp"}) sizes.try_emplace(name, 1);
  for (const auto& [name, size] : sizes) {
    EmitAxis(line, name, size);
    if (!AxisNamed(name) && size > 1) EmitParallelism(line, kOtherSplit, Basis::kMeasured);
  }
}

template <const std::string_view& kName, Basis kBasis = Basis::kMeasured>
void Name(const Line& line, const Match& /*match*/) {
  EmitParallelism(line, kName, kBasis);
}

// A module's top level runs when it is imported, whether or not the job uses it.
template <const std::string_view& kName>
void Frame(const Line& line, const Match& /*match*/) {
  if (!Contains(line.text, "<module>")) EmitParallelism(line, kName, Basis::kMeasured);
}

// Advice and questions say nothing of this job.
bool IsStatement(const Line& line) {
  static const Pattern doubt(
      R"((?i)\b(?:not|no|if|when|consider|try|recommend\w*|incompatible|instead|should|would|can|only)\b|n't|\?)");
  return !doubt.Matches(line.text);
}

template <const std::string_view& kName>
void Sentence(const Line& line, const Match& /*match*/) {
  if (IsStatement(line)) EmitParallelism(line, kName, Basis::kStated);
}

void StatedZeroStage(const Line& line, const Match& match) {
  if (IsStatement(line)) line.Emit(kZeroStage, match.Number(1), Basis::kStated);
}

void ZeroStage(const Line& line, const Match& match) { line.Emit(kZeroStage, match.Number(1)); }

// Such a trainer may split the model, so a ZeRO stage alone does not account for its ranks.
void MaySplit(const Line& line, const Match& /*match*/) { line.Emit(kTensorSize, kUnreadSize, Basis::kConfigured); }

struct Row {
  std::string_view format;
  std::string_view trigger;
  std::string_view pattern;  // Empty if the trigger has the groups.
  void (*read)(const Line&, const Match&);
};

constexpr Row kRows[] = {
    {"megatron", "-parallel[- ]size: ",
     R"((encoder-|expert-)?(data|context|sequence|tensor|pipeline|model)(?:-model)?-parallel[- ]size: (\d+))",
     MegatronSize},
    {"megatron", "> initializ(?:ing|ed) ", R"(> initializ\w+ ()(\w+)(?: model)?(?: parallel)? with size (\d+))",
     MegatronSize},
    {"megatron", R"(elapsed time per iteration \(ms\))", "", MaySplit},
    {"nemo", "parallel group ?: ",
     R"(Rank \d+ has (data|context|(?:tensor|pipeline|expert))(?: model)? parallel group ?: \[([\d, ]+)\])", NemoGroup},
    {"nemo", "distributed_fused_adam|mcore_distributed_optim", R"(^[^#]*name["']?[=:] ?["']?(?:distributed_f|mcore_d))",
     Name<kDistributedOptimizer, Basis::kConfigured>},
    {"torchtitan", "device mesh with ", R"(device mesh with parallelism: (pp=[\w=, ]+))", TitanSizes},
    {"torchtitan", "device mesh with ", R"(\d-D device mesh with \[([^\]]*)\], \[([\d, ]*)\])", TitanMesh},
    {"torchtitan", "Applied FSDP to the model", "", Name<kFsdp>},
    {"torchtitan", "Applied HSDP to the model", "", Name<kHybridSharding>},
    {"torchtitan", "Applied DDP to the model", "", Name<kDdp>},
    {"torchtitan", "Tensor Parallelism to the model", "", Name<kTensorParallelism>},
    {"deepspeed", "Using topology: ", R"(ProcessCoord\(([\w=, ]+)\): (\d+)\})", DeepSpeedTopology},
    {"deepspeed", "CONFIG: micro_batches=", "", MaySplit},
    {"deepspeed", " STAGE_PARAMS=", R"( STAGE=[1-9]\d* LAYERS=)", Name<kPipelineParallelism>},
    {"deepspeed", "ZeRO stage ", R"(Creating \S+ ZeRO stage (\d) optimizer)", ZeroStage},
    {"deepspeed", "After initializing ZeRO optimizer|DeepSpeedZeRoOffload initialize", "", Name<kZero>},
    {"deepspeed", "DeepSpeed info: version|initializing deepspeed distributed|CurrSamplesPerSec=", "",
     Name<kDeepSpeed>},
    {"transformers", "Detected DeepSpeed ZeRO-(3)", "", ZeroStage},
    {"llama-factory", "ZeRO3 / FSDP detected", "", Name<kFsdpOrZero>},
    {"accelerate", "Distributed environment: ", "environment: (?:DistributedType.)?MULTI_", Name<kDdp>},
    {"accelerate", "Distributed environment: ", "environment: (?:DistributedType.)?FSDP", Name<kFsdp>},
    {"accelerate", "Distributed environment: ", "environment: (?:DistributedType.)?DEEPSPEED", Name<kDeepSpeed>},
    {"timm", "Using native Torch DistributedDataParallel", "", Name<kDdp>},
    {"torch", "Reducer buckets have been rebuilt", "", Name<kDdp>},
    // It trains and generates on the same ranks, with a layout for each.
    {"verl", "actor_rollout_ref", "", Name<kOtherSplit, Basis::kConfigured>},
    {"torch", R"(FullyShardedDataParallel\.forward|FSDP::)", "", Name<kFsdp>},
    {"torch", "fsdp/",
     R"(fsdp/(?:\w+/)?(?:_runtime_utils|_fsdp_\w+|fully_sharded_data_parallel)\.py(?:", line|:\d+\)))", Frame<kFsdp>},
    {"torch", "pipelining/", R"(distributed/pipelining/\w+\.py(?:", line|:\d+\)))", Frame<kPipelineParallelism>},
    {"deepspeed", "runtime/zero/", R"(runtime/zero/stage\w+\.py(?:", line|:\d+\)))", Frame<kZero>},
    {"megatron", "p2p_communication", R"(p2p_communication\.py(?:", line|:\d+\)))", Frame<kPipelineParallelism>},
    {"prose", "FSDP", R"((?:[Ww]ith|[Uu]sing|[Uu]nder|use) (?:PyTorch )?FSDP)", Sentence<kFsdp>},
    {"prose", "ZeRO", R"((?:[Ww]ith|[Uu]sing|[Uu]nder|use) (?:DeepSpeed )?ZeRO[- ]?(?:[Ss]tage[- ]?)?([123])\b)",
     StatedZeroStage},
    {"prose", "tensor parallel", R"((?:[Ww]ith|[Uu]sing|use) tensor parallel)", Sentence<kTensorParallelism>},
    {"prose", "pipeline parallel", R"((?:[Ww]ith|[Uu]sing|use) pipeline parallel)", Sentence<kPipelineParallelism>},
};

const Pattern& PatternOf(size_t row) {
  static const std::vector<Pattern> patterns = [] {
    std::vector<Pattern> all;
    for (const Row& each : kRows) all.emplace_back(each.pattern.empty() ? each.trigger : each.pattern);
    return all;
  }();
  return patterns[row];
}

std::string_view Read(const Line& line, const Triggered& triggered) {
  std::string_view format = kNotMine;
  for (const int index : triggered) {
    for (const Match& match : PatternOf(index).FindAll(line.text)) {
      kRows[index].read(AboutJob(line), match);
      format = kRows[index].format;
    }
  }
  return format;
}

}  // namespace

std::unique_ptr<Importer> MakeLayoutMessageImporter() {
  std::vector<std::string> triggers;
  for (const Row& row : kRows) triggers.emplace_back(row.trigger);
  return MakeImporter(std::move(triggers), Read);
}

}  // namespace paceline
