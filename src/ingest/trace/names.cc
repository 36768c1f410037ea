#include "ingest/trace/names.h"

#include <map>
#include <optional>

#include "base/interning.h"
#include "base/python_frames.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr std::string_view kEnginePrefix = "autograd::engine::evaluate_function: ";
constexpr size_t kLongestName = 160;

std::string_view WithoutNumber(std::string_view name) {
  return name.substr(0, name.find_last_not_of("_0123456789") + 1);
}

// Releases have split, wrapped and renamed operators. Each family gets one name.
std::string OperatorName(std::string_view name) {
  static const std::map<std::string_view, std::string_view> aliases = {{"aten::_to_copy", "aten::to"},
                                                                       {"aten::_local_scalar_dense", "aten::item"},
                                                                       {"aten::_reshape_alias", "aten::reshape"},
                                                                       {"aten::_unsafe_view", "aten::view"},
                                                                       {"aten::_cat", "aten::cat"},
                                                                       {"aten::_softmax", "aten::softmax"},
                                                                       {"aten::_log_softmax", "aten::log_softmax"},
                                                                       {"aten::native_layer_norm", "aten::layer_norm"},
                                                                       {"aten::native_dropout", "aten::dropout"},
                                                                       {"aten::_fused_dropout", "aten::dropout"},
                                                                       {"aten::nll_loss_nd", "aten::nll_loss"},
                                                                       {"aten::nll_loss_forward", "aten::nll_loss"},
                                                                       {"aten::clamp_min", "aten::relu"},
                                                                       {"aten::clamp_min_", "aten::relu_"},
                                                                       {"aten::threshold", "aten::relu"},
                                                                       {"aten::threshold_", "aten::relu_"}};
  if (name.starts_with(kEnginePrefix)) name.remove_prefix(kEnginePrefix.size());
  if (const auto alias = aliases.find(name); alias != aliases.end()) return std::string(alias->second);
  if (name.starts_with("aten::")) {
    const std::string_view direction = Contains(name, "backward") ? "_backward" : "";
    if (ContainsAny(name, {"convolution", "conv1d", "conv2d", "conv3d"}))
      return "aten::convolution" + std::string(direction);
    if (Contains(name, "batch_norm") && !ContainsAny(name, {"stats", "elemt", "reduce"}))
      return "aten::batch_norm" + std::string(direction);
  }
  if (!Contains(name, "Backward")) return std::string(name);
  if (ContainsAny(name, {"ConvolutionBackward", "Conv2DBackward"})) return "ConvolutionBackward";
  if (Contains(name, "BatchNormBackward") && !name.starts_with("Sync")) return "BatchNormBackward";
  return std::string(WithoutNumber(name));
}

// The function with its namespaces, without its template arguments and parameters.
std::string_view QualifiedFunctionOf(std::string_view signature) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)";
  size_t end = signature.find_first_of("<(");
  while (end != std::string_view::npos && signature.substr(end).starts_with(kAnonymous))
    end = signature.find_first_of("<(", end + 1);
  return signature.substr(0, end);
}

std::string_view FunctionOf(std::string_view signature) {
  const std::string_view qualified = QualifiedFunctionOf(signature);
  return qualified.substr(qualified.find_last_of(": ") + 1);
}

// Torch's generic kernels differ only in a functor among their template arguments, whose spelling changes.
std::string KernelName(std::string_view signature) {
  const std::string_view function = FunctionOf(signature);
  if (function.starts_with("triton_")) return std::string(WithoutNumber(function));
  const std::string_view arguments = After(signature, "<");
  if (IsOneOf(function, {"Kernel", "Kernel2", "device_kernel"}) && !arguments.empty())
    return std::string(FunctionOf(Before(arguments, ">")));  // CUTLASS
  for (size_t start = 0, end = 0; start < arguments.size(); start = end + 1) {
    for (end = start; end < arguments.size() && IsWordChar(arguments[end]);) ++end;
    const std::string_view word = arguments.substr(start, end - start);
    if (!ContainsAny(word, {"Functor", "functor", "_kernel", "Ops"}) ||
        ContainsAny(word, {"naryFunctor", "gpu_kernel", "binary_internal"}))
      continue;
    std::string operation = Lower(word);
    for (const std::string_view noise :
         {"cudafunctoronself_", "cudafunctor_", "_functor", "functor", "_kernel", "_cuda", "_impl"}) {
      if (const size_t place = operation.find(noise); place != std::string::npos) operation.erase(place, noise.size());
    }
    return std::string(function) + "<" + operation + ">";
  }
  return std::string(function.empty() ? signature : function);
}

// These send tokens to their experts and back: DeepEP under its three names, MoRI, pplx-garden and TensorRT-LLM.
bool IsOfExpertExchange(std::string_view signature, std::string_view function) {
  const std::string_view qualified = QualifiedFunctionOf(signature);
  if (StartsWithAny(qualified.substr(qualified.starts_with("void ") ? 5 : 0),
                    {"deep_ep::", "dpsk::ep::", "hybrid_ep::"}))
    return !ContainsAny(function, {"layout", "epilogue", "mask_buffer", "permute"});  // These stay on their own GPU.
  return StartsWithAny(function,
                       {"epdispatch", "epcombine", "a2a_dispatch", "a2a_combine", "moea2adispatch", "moea2acombine"});
}

// The operation of a kernel that moves data between GPUs or waits for another one; empty if its name gives none.
std::optional<std::string_view> CollectiveOfKernel(std::string_view signature) {
  const std::string function = Lower(FunctionOf(signature));
  if (function.starts_with("triton_")) return std::nullopt;  // It is named for the operators around it, too.
  if (IsOfExpertExchange(signature, function)) {
    const bool moves_tokens = ContainsAny(function, {"dispatch", "combine"}) && !Contains(function, "notify");
    return moves_tokens ? "all_to_all" : OperationIn(function);
  }
  // Transformer Engine overlaps these with the products of tensor parallelism.
  if (StartsWithAny(function, {"userbuffers_", "kuserbuffers_push", "kuserbuffers_pull"})) {
    if (Contains(function, "_rs")) return "reduce_scatter";
    return function.ends_with("_ag") ? "all_gather" : OperationIn(function);
  }
  const bool is_of_library = StartsWithAny(function, {"nccl", "rccl", "msccl", "nvshmem", "rocshmem"}) ||
                             Contains(function, "_on_stream_kernel");  // NVSHMEM's collectives
  const bool is_of_symmetric_memory =
      Contains(QualifiedFunctionOf(signature), "symmetric_memory::") && ContainsAny(function, {"barrier", "_signal"});
  // Libraries of inference bring their own.
  const bool names_collective =
      ContainsAny(function, {"all_reduce", "allreduce", "all_gather", "allgather", "reduce_scatter", "reducescatter",
                             "all_to_all", "alltoall", "cross_device_reduce"});
  if (!is_of_library && !is_of_symmetric_memory && !names_collective) return std::nullopt;
  return OperationIn(function);
}

Meaning Make(Role role, WorkKind kind, std::string_view name) {
  return {role, kind, Intern(ToUtf8(name, kLongestName))};
}

Meaning OfCopy(std::string_view text) {
  const std::string_view memory = Contains(text, "Pageable") ? ", pageable" : "";
  if (ContainsAny(text, {"HtoD", "HostToDevice", "Host -> Device", "M2D", "H2D"}))
    return Make(Role::kCopyToDevice, WorkKind::kCopy, "host to device" + std::string(memory));
  if (ContainsAny(text, {"DtoH", "DeviceToHost", "Device -> Host", "D2M", "D2H"}))
    return Make(Role::kCopyToHost, WorkKind::kCopy, "device to host" + std::string(memory));
  return Make(Role::kCopyOnDevice, WorkKind::kCopy, "device to device");
}

Meaning OfRuntimeCall(std::string_view text) {
  text = Before(Before(text, "_v"), "_pt");
  const bool waits = text.ends_with("Synchronize") ||
                     IsOneOf(text, {"cudaMemcpy", "hipMemcpy", "hipMemcpyWithStream", "hipMemcpyDtoH"});
  if (waits) return Make(Role::kSync, WorkKind::kSync, text);
  return Make(Role::kRuntime, Contains(text, "Memcpy") ? WorkKind::kCopy : WorkKind::kOperator, text);
}

Role RoleOnCpu(const EventName& event) {
  const std::string_view text = event.text;
  if (text.starts_with("ProfilerStep#")) return Role::kStep;
  if (text.starts_with("enumerate(DataLoader)")) return Role::kLoader;
  if (text.starts_with("Optimizer.step#")) return Role::kOptimizerStep;
  if (text.starts_with("Optimizer.zero_grad#")) return Role::kZeroGrad;
  if (text == "DistributedDataParallel.forward") return Role::kDdpForward;
  if (StartsWithAny(text, {"gloo:", "mpi:", "ucc:"})) return Role::kCpuCollective;
  if (StartsWithAny(text, {"nccl:", "xccl:", "c10d::"})) return Role::kCollectiveCall;
  if (event.category == Category::kAnnotation) return Role::kAnnotation;
  if (text.ends_with("AccumulateGrad")) return Role::kAccumulateGrad;
  if (text.starts_with(kEnginePrefix) || WithoutNumber(text).ends_with("Backward")) return Role::kBackwardNode;
  return text.starts_with("aten::") ? Role::kMathOperator : Role::kOtherOperator;
}

Meaning OfOperator(const EventName& event) {
  const Role role = RoleOnCpu(event);
  if (role == Role::kLoader) return Make(role, WorkKind::kOperator, "DataLoader");
  if (role == Role::kStep) return Make(role, WorkKind::kOperator, "ProfilerStep");
  const std::string name = OperatorName(event.text);
  const WorkKind kind = name == "aten::item"    ? WorkKind::kSync
                        : name == "aten::copy_" ? WorkKind::kCopy
                                                : WorkKind::kOperator;
  Meaning meaning = Make(role, kind, name);
  meaning.is_sync_batch_norm = name.starts_with("SyncBatchNorm");
  return meaning;
}

}  // namespace

std::string_view OperationIn(std::string_view text) {
  constexpr std::pair<std::string_view, std::string_view> kOperations[] = {{"reducescatter", "reduce_scatter"},
                                                                           {"barrier", "barrier"},
                                                                           {"allreduce", "all_reduce"},
                                                                           {"devicereduce", "all_reduce"},
                                                                           {"allgather", "all_gather"},
                                                                           {"alltoall", "all_to_all"},
                                                                           {"broadcast", "broadcast"},
                                                                           {"sendrecv", "send_recv"},
                                                                           {"send", "send"},
                                                                           {"recv", "recv"},
                                                                           {"reduce", "reduce"},
                                                                           {"gather", "gather"},
                                                                           {"scatter", "scatter"}};
  std::string letters = Lower(text);
  std::erase(letters, '_');
  for (const auto& [spelling, operation] : kOperations) {
    if (Contains(letters, spelling)) return operation;
  }
  return {};
}

Meaning MeaningOf(const EventName& name) {
  const std::string_view text = name.text;
  switch (name.category) {
    case Category::kKernel:
      if (const std::optional<std::string_view> operation = CollectiveOfKernel(text))
        return Make(Role::kCollectiveKernel, WorkKind::kCollective, *operation);
      return Make(Role::kKernel, WorkKind::kKernel, KernelName(text));
    case Category::kCopy: return OfCopy(text);
    case Category::kMemset: return Make(Role::kCopyOnDevice, WorkKind::kCopy, "memset");
    case Category::kRuntime: return OfRuntimeCall(text);
    case Category::kPython:
      // Other frames' names hold addresses, of which there is no end.
      if (IsUsersFrame(text)) return Make(Role::kUsersFrame, WorkKind::kPython, text);
      return {Contains(text, "run_backward") ? Role::kEngineFrame : Role::kLibraryFrame, WorkKind::kPython};
    default: return OfOperator(name);
  }
}

}  // namespace paceline
