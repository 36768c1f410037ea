#include "analysis/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

// No job gains this much more than its added GPUs, so a step that fell further must hold a smaller batch.
constexpr double kHighestPlausibleEfficiency = 1.15;

// Batches that a command or a table gives with no word on their scope are taken to be for each rank, as is usual.
std::optional<double> RankBatch(const RunAnalysis& run) {
  const double accumulation = std::max(1.0, run.facts.Value(Measure::kAccumulation).value_or(1));
  if (run.global_batch && run.world_size) {
    const bool is_part = run.step_unit == StepUnit::kMicroBatch && !run.facts.Has(EventKind::kBatchIsGlobal);
    return *run.global_batch / *run.world_size / (is_part ? accumulation : 1);
  }
  std::optional<double> batch = run.facts.Value(Measure::kRankBatch);
  if (batch && run.step_unit == StepUnit::kUpdate) *batch *= accumulation;
  return batch ? batch : run.facts.Value(Measure::kBatch);
}

// The micro-batches in each of its steps, where that is known.
std::optional<double> BatchesPerStep(const RunAnalysis& run) {
  const std::optional<double> accumulation = run.facts.Value(Measure::kAccumulation);
  if (run.step_unit == StepUnit::kMicroBatch || accumulation == 1) return 1;
  return run.step_unit == StepUnit::kUpdate && accumulation > 1 ? accumulation : std::nullopt;
}

std::optional<Speedup> ByStepTime(const RunAnalysis& baseline, const RunAnalysis& other) {
  if (!baseline.seconds[Phase::kStep] || !other.seconds[Phase::kStep]) return std::nullopt;
  const double steps = *baseline.seconds[Phase::kStep] / *other.seconds[Phase::kStep];
  const bool has_batches = RankBatch(baseline) > 0 && RankBatch(other) > 0;
  double batches = has_batches ? *RankBatch(other) / *RankBatch(baseline) : 1;
  if (!has_batches && BatchesPerStep(baseline) && BatchesPerStep(other))
    batches = *BatchesPerStep(other) / *BatchesPerStep(baseline);
  // Where only the hosts are counted, each is taken to have as many ranks.
  double ranks = 1;
  if (baseline.hosts && other.hosts) ranks = 1.0 * *other.hosts / *baseline.hosts;
  if (baseline.world_size && other.world_size) ranks = 1.0 * *other.world_size / *baseline.world_size;
  if (ranks == 1) {
    return Speedup{
        steps * batches, {}, has_batches ? "samples a second" : "steps a second, taking the batches as equal"};
  }

  // More ranks may then hold more of the model, and not more batches.
  if (baseline.parallelism.strategy == Strategy::kModelParallel ||
      other.parallelism.strategy == Strategy::kModelParallel)
    return std::nullopt;
  const double step_gain = ranks > 1 ? steps * batches : 1 / (steps * batches);
  // Under a device_map, each batch passes through all the GPUs.
  const bool spreads_layers = other.facts.Has(EventKind::kUsesDeviceMap) && !other.HasGroup();
  if (other.facts.Has(EventKind::kBatchIsGlobal) || spreads_layers || step_gain > kHighestPlausibleEfficiency) {
    return Speedup{steps * (has_batches && !other.global_batch ? batches : 1),
                   {},
                   "steps a second, taking the batch as shared among the ranks"};
  }
  return Speedup{steps * batches * ranks,
                 {},
                 has_batches ? "samples a second, taking the batch as each rank's"
                             : "samples a second, taking each rank's batch as unchanged"};
}

bool BearsOnSpeed(const Setting& setting) {
  switch (setting.kind) {
    case SettingKind::kHardware: return true;
    case SettingKind::kVariable: return !StartsWithAny(setting.key, {"MASTER_", "NCCL_DEBUG", "RANK", "NODE_RANK"});
    case SettingKind::kVersion:
      return IsOneOf(setting.key, {kTorch, kNccl, "CUDA", "cuDNN", "driver", "triton", "transformers", "accelerate",
                                   "deepspeed", "pytorch-lightning", "lightning", "mmcv", "mmengine", "mmdet",
                                   "mmrotate", "mmseg", "flash-attn"});
    default:
      return IsOneOf(setting.key, {kBackend,
                                   kFindUnusedParameters,
                                   kSyncBatchNorm,
                                   kDetectAnomaly,
                                   kBucketMegabytes,
                                   kOverlapCommunication,
                                   kPrecision,
                                   kModel,
                                   kInputShape,
                                   "paceline",
                                   "tuned",
                                   "amp",
                                   "fp16",
                                   "bf16",
                                   "cudnn_benchmark",
                                   "pin_memory",
                                   "persistent_workers",
                                   "gradient_checkpointing",
                                   "deterministic",
                                   "static_graph",
                                   "compile",
                                   "sampler",
                                   "parameter_type",
                                   "interface",
                                   "broadcast_buffers",
                                   "gradient_as_bucket_view"});
  }
}

void AddSizeDifferences(const RunAnalysis& baseline, const RunAnalysis& other, std::vector<Difference>& differences) {
  const auto add = [&](std::string_view key, std::optional<double> a, std::optional<double> b) {
    if (a && b && *a != *b)
      differences.push_back({std::string(key), fmt::format("{:.0f}", *a), fmt::format("{:.0f}", *b), true});
  };
  add("world size", baseline.world_size, other.world_size);
  add("hosts", baseline.hosts, other.hosts);
  add("global batch", baseline.global_batch, other.global_batch);
  const std::initializer_list<std::pair<std::string_view, Measure>> measures = {
      {"batch", Measure::kBatch},           {"accumulation", Measure::kAccumulation},
      {"parameters", Measure::kParameters}, {"loader workers", Measure::kWorkers},
      {"threads", Measure::kThreads},       {"examples", Measure::kExamples}};
  for (const auto& [key, measure] : measures) add(key, baseline.facts.Value(measure), other.facts.Value(measure));
  if (baseline.launch() == nullptr || other.launch() == nullptr) return;
  const Launch& a = baseline.launch()->value;
  const Launch& b = other.launch()->value;
  if (a.script != b.script) differences.push_back({"script", a.script, b.script, true});
  if (a.launcher != b.launcher) differences.push_back({"launcher", a.launcher, b.launcher, false});
}

// A setting that one run lacks is a difference only if that run's input would have shown it.
bool WouldShow(const RunAnalysis& run, SettingKind kind) {
  if (kind == SettingKind::kVariable || kind == SettingKind::kOption)
    return run.launch() != nullptr || run.IsTableRow() || !run.facts.Of<Recording>().empty();
  return std::ranges::count_if(run.facts.Of<Setting>(),
                               [&](const auto& setting) { return setting.value.kind == kind; }) >= 4;
}

}  // namespace

std::optional<double> PassesPerEpoch(const RunAnalysis& run) {
  const std::optional<double> examples = run.facts.Value(Measure::kExamples);
  const std::optional<double> batch = RankBatch(run);
  if (!(examples > 0) || !batch || !run.world_size || !run.steps_per_epoch) return std::nullopt;
  return *run.steps_per_epoch * *batch * *run.world_size / *examples;
}

bool AreAttemptsOfOneJob(const RunAnalysis& a, const RunAnalysis& b) {
  const auto own = a.facts.All({EventKind::kRestarted, EventKind::kLaterAttempt});
  const auto others = b.facts.All({EventKind::kRestarted, EventKind::kLaterAttempt});
  return !own.empty() && !others.empty() && own[0]->value.subject == others[0]->value.subject;
}

std::optional<Speedup> MeasureSpeedup(const RunAnalysis& baseline, const RunAnalysis& other) {
  if (AreAttemptsOfOneJob(baseline, other) || baseline.timed_by_profile != other.timed_by_profile) return std::nullopt;
  if (baseline.IsDisputed() || other.IsDisputed()) return std::nullopt;
  std::optional<Speedup> speedup;
  const bool has_epochs = baseline.epoch_seconds && other.epoch_seconds;
  const bool fixed_steps =
      other.facts.Has(EventKind::kFixedIterations) && baseline.steps_per_epoch == other.steps_per_epoch;
  // Samples that every rank repeats are no throughput.
  const bool repeats_data = PassesPerEpoch(other) > 1.5 || PassesPerEpoch(baseline) > 1.5;
  if (baseline.samples_per_second && other.samples_per_second && !(repeats_data && has_epochs)) {
    speedup = {*other.samples_per_second / *baseline.samples_per_second, {}, "samples a second"};
  } else if (has_epochs && !(fixed_steps && other.seconds[Phase::kStep])) {
    speedup = {*baseline.epoch_seconds / *other.epoch_seconds, {}, "epochs a second"};
  } else {
    speedup = ByStepTime(baseline, other);
  }
  if (speedup && baseline.world_size && other.world_size)
    speedup->efficiency = speedup->ratio * *baseline.world_size / *other.world_size;
  return speedup;
}

bool ChangesTheWork(const Difference& difference) {
  return IsOneOf(difference.key,
                 {"world size", "hosts", "global batch", "batch", "accumulation", "parameters", "examples"}) ||
         (difference.baseline && difference.other &&
          IsOneOf(difference.key, {kGpuModel, kModel, kInputShape, kPrecision, "amp", "fp16", "bf16"}));
}

std::vector<Difference> FindDifferences(const RunAnalysis& baseline, const RunAnalysis& other) {
  std::vector<Difference> differences;
  AddSizeDifferences(baseline, other, differences);
  std::set<std::string_view> seen;
  for (const RunAnalysis* run : {&baseline, &other}) {
    for (const Fact<Setting>& fact : run->facts.Of<Setting>()) {
      const Setting& setting = fact.value;
      if (!seen.insert(setting.key).second || IsOneOf(setting.key, {"local_rank", "MASTER_PORT"})) continue;
      const Fact<Setting>* a = baseline.facts.Find(setting.key);
      const Fact<Setting>* b = other.facts.Find(setting.key);
      if (a != nullptr && b != nullptr ? a->value.value == b->value.value
                                       : !WouldShow(a == nullptr ? baseline : other, setting.kind))
        continue;
      const auto text = [](const Fact<Setting>* side) {
        return side == nullptr ? std::nullopt : std::optional(side->value.value);
      };
      differences.push_back({setting.key, text(a), text(b), BearsOnSpeed(setting)});
    }
  }
  std::stable_partition(differences.begin(), differences.end(),
                        [](const Difference& difference) { return difference.key == kTorch; });
  std::stable_partition(differences.begin(), differences.end(),
                        [](const Difference& difference) { return difference.bears_on_speed; });
  return differences;
}

bool IsOlder(const RunAnalysis& a, const RunAnalysis& b) {
  if (const int order = CompareVersions(a.facts.Value(kTorch), b.facts.Value(kTorch)); order != 0) return order < 0;
  for (const Fact<Setting>& setting : a.facts.Of<Setting>()) {
    if (setting.value.kind != SettingKind::kVersion || !BearsOnSpeed(setting.value)) continue;
    if (const int order = CompareVersions(setting.value.value, b.facts.Value(setting.value.key)); order != 0)
      return order < 0;
  }
  return false;
}

size_t ChooseBaseline(const std::vector<RunAnalysis>& runs) {
  size_t best = 0;
  for (size_t i = 1; i < runs.size(); ++i) {
    const RunAnalysis& run = runs[i];
    const RunAnalysis& rival = runs[best];
    if (run.IsTimed() != rival.IsTimed()) {
      if (run.IsTimed()) best = i;
    } else if (run.world_size && rival.world_size && run.world_size != rival.world_size) {
      if (run.world_size < rival.world_size) best = i;
    } else if (IsOlder(run, rival)) {
      best = i;
    }
  }
  return best;
}

}  // namespace paceline
