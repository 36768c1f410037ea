#pragma once

#include <string>
#include <string_view>

#include "model/trace.h"
#include "model/trace_events.h"

namespace paceline {

enum class Role : uint8_t {
  // On the CPU.
  kStep,
  kLoader,
  kOptimizerStep,
  kZeroGrad,
  kDdpForward,
  kAnnotation,
  kBackwardNode,
  kAccumulateGrad,
  kMathOperator,  // One that computes, and waits for nobody.
  kOtherOperator,
  kCollectiveCall,  // It only enqueues the collective.
  kCpuCollective,   // It lasts as long as the collective.
  kSync,
  kRuntime,
  kUsersFrame,
  kLibraryFrame,
  kEngineFrame,  // Python waits here while backward runs.
  // On a device.
  kKernel,
  kCollectiveKernel,
  kCopyToDevice,
  kCopyToHost,
  kCopyOnDevice,
};

// What an event's name means.
struct Meaning {
  Role role;
  WorkKind kind;
  std::string_view name;  // Interned, and the same in all versions of torch.
  bool is_sync_batch_norm = false;
};

Meaning MeaningOf(const EventName& name);

// `all_reduce` for any way of writing it, in a kernel's name too. Empty if the text names no collective.
std::string_view OperationIn(std::string_view text);

}  // namespace paceline
