#include "importers/job/option_names.h"

#include <algorithm>
#include <unordered_map>

#include "base/credentials.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/layout_options.h"

namespace paceline {
namespace {

template <typename T>
std::unordered_map<std::string_view, T> BySpelling(std::initializer_list<std::pair<T, std::string_view>> entries) {
  std::unordered_map<std::string_view, T> table;
  for (const auto& [meaning, spellings] : entries) {
    for (const std::string_view spelling : Words(spellings)) table.emplace(spelling, meaning);
  }
  return table;
}

bool EmitMeasure(const Line& line, std::string_view key, std::string_view value, Basis basis) {
  static const auto measures = BySpelling<Measure>({
      {Measure::kGlobalBatch, "ims_per_batch global_batch_size total_batch_size global_batch effective_batch_size"},
      {Measure::kRankBatch,
       "per_device_train_batch_size per_gpu_train_batch_size samples_per_gpu imgs_per_gpu micro_batch_size "
       "train_micro_batch_size_per_gpu batch_size_per_gpu local_batch_size per_gpu_batch_size per_device_batch_size"},
      {Measure::kBatch, "batch_size batchsize batch bs bsz b train_batch_size"},
      {Measure::kAccumulation,
       "gradient_accumulation_steps accumulate_grad_batches grad_accum_steps grad_accum accum_steps accum_iter "
       "accumulation_steps update_freq accumulative_counts grad_accumulation_factor"},
      {Measure::kWorkers, "num_workers workers workers_per_gpu dataloader_num_workers j"},
      {Measure::kThreads, "num_threads threads omp_num_threads"},
      {Measure::kEpochs, "epochs num_epochs max_epochs num_train_epochs"},
      {Measure::kWorldSize, "num_gpus num_gpu n_gpus ngpus"},
      {Measure::kHosts, "num_nodes num_machines nnodes"},
  });
  const auto found = measures.find(key);
  const std::optional<double> count = ParseNumber(value);
  if (found == measures.end() || !count || *count < 0) return false;
  // Trainers mean one host's GPUs by `num_gpus`.
  line.Emit(found->second == Measure::kWorldSize ? Measure::kRanksPerHost : found->second, count, basis);
  if (key == "ims_per_batch") line.Emit(EventKind::kFixedIterations, basis);
  return true;
}

void EmitText(const Line& line, std::string_view key, std::string_view value, Basis basis) {
  line.Emit(Setting{SettingKind::kOption, std::string(key), std::string(value)}, basis);
}

bool EmitSwitch(const Line& line, std::string_view key, std::string_view value, Basis basis) {
  static const auto switches = BySpelling<std::string_view>({
      {kFindUnusedParameters, "find_unused_parameters ddp_find_unused_parameters find_unused_params find_unused"},
      {kSyncBatchNorm, "sync_batchnorm sync_bn syncbn syncbatchnorm use_sync_bn sync_batch_norm use_syncbn"},
      {kDetectAnomaly, "detect_anomaly set_detect_anomaly anomaly_detection"},
      {kOverlapCommunication, "overlap_comm overlap_grad_reduce"},
      {"amp", "amp use_amp"},
      {"fp16", "fp16"},
      {"bf16", "bf16"},
      {"cudnn_benchmark", "cudnn_benchmark"},
      {"pin_memory", "pin_memory pin_mem dataloader_pin_memory"},
      {"persistent_workers", "persistent_workers"},
      {"gradient_checkpointing", "gradient_checkpointing"},
      {"deterministic", "deterministic"},
      {"static_graph", "static_graph"},
  });
  const auto found = switches.find(key);
  const std::optional<bool> on = ParseSwitch(value);
  if (found == switches.end() || !on) return false;
  EmitText(line, found->second, *on ? "true" : "false", basis);
  return true;
}

}  // namespace

std::string NormalOptionName(std::string_view name) {
  std::string normal = Lower(Trim(name, "-+\"' "));
  std::ranges::replace_if(
      normal, [](char c) { return c == '-' || c == ' '; }, '_');
  return normal;
}

bool EmitOption(const Line& line, std::string_view name, std::string_view value, Basis basis) {
  const std::string path = NormalOptionName(name);
  if (StartsWithAny(path, {"test.", "val.", "eval."})) return false;
  const std::string_view key = std::string_view(path).substr(path.rfind('.') + 1);
  value = Trim(value, "\"' ,");
  if (EmitMeasure(line, key, value, basis) || EmitSwitch(line, key, value, basis)) return true;

  const std::string word = Lower(value);
  if (key.ends_with("backend") && IsOneOf(word, {"nccl", "gloo", "mpi"})) {
    EmitText(line, kBackend, word, basis);
  } else if (IsOneOf(key, {"norm", "norm_type", "type", "norm_layer"}) &&
             ContainsAny(word, {"syncbn", "syncbatchnorm"})) {
    EmitText(line, kSyncBatchNorm, "true", basis);
  } else if (key == "strategy" && Contains(word, "find_unused_parameters_")) {
    EmitText(line, kFindUnusedParameters, After(word, "parameters_"), basis);
  } else if (IsOneOf(key, {"max_steps", "max_iter", "max_iters", "train_iters", "max_update", "max_train_steps",
                           "limit_train_batches", "steps_per_epoch", "iters_per_epoch"})) {
    if (ParseNumber(value) > 1) line.Emit(EventKind::kFixedIterations, basis);
  } else if (IsOneOf(key, {"device", "accelerator"}) && StartsWithAny(word, {"cpu", "cuda", "gpu"})) {
    line.Emit(word == "cpu" ? EventKind::kUsesCpu : EventKind::kUsesGpu, basis);
  } else if (IsOneOf(key, {"no_cuda", "use_cpu", "cpu"}) && word == "true") {
    line.Emit(EventKind::kUsesCpu, basis);
  } else if ((IsOneOf(key, {"use_lora", "use_peft"}) && word == "true") ||
             (IsOneOf(key, {"finetuning_type", "train_type"}) && word == "lora")) {
    line.Emit(EventKind::kModelPartlyFrozen, basis);
  } else if (IsOneOf(key, {"precision", "mixed_precision", "dtype"})) {
    EmitText(line, kPrecision, word, basis);
  } else if (IsOneOf(key, {"model", "arch", "a", "model_name_or_path", "model_name"})) {
    EmitText(line, kModel, value, basis);
  } else if (IsOneOf(key, {"bucket_cap_mb", "ddp_bucket_cap_mb"}) && ParseNumber(value)) {
    EmitText(line, kBucketMegabytes, value, basis);
  } else {
    return false;
  }
  return true;
}

void EmitAnyOption(const Line& line, std::string_view name, std::string_view value, Basis basis) {
  EmitLayoutOption(line, name, value, basis);
  if (EmitOption(line, name, value, basis) || IsCredentialName(name)) return;
  EmitText(line, NormalOptionName(name), Trim(value, "\"' "), basis);
}

bool EmitVariable(const Line& line, std::string_view name, std::string_view value, Basis basis) {
  const bool bears_on_training =
      StartsWithAny(name, {"NCCL_", "GLOO_", "TORCH_", "PYTORCH_", "CUDA_", "OMP_", "MKL_", "MASTER_"}) ||
      IsOneOf(name, {"WORLD_SIZE", "RANK", "NODE_RANK"});
  if (!bears_on_training || name.ends_with("_VERSION") || name.ends_with("_HOME") || IsCredentialName(name))
    return false;
  line.Emit(Setting{SettingKind::kVariable, std::string(name), std::string(value)}, basis);
  if (name == "OMP_NUM_THREADS") line.Emit(Measure::kThreads, ParseNumber(value), basis);
  if (name == "WORLD_SIZE") line.Emit(Measure::kWorldSize, ParseNumber(value), std::min(basis, Basis::kConfigured));
  return true;
}

}  // namespace paceline
