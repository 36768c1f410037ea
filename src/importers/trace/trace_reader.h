#pragma once

#include <functional>
#include <string_view>

#include "base/byte_source.h"
#include "model/trace_events.h"

namespace paceline {

// Distinct sizes and call sites in one trace. Events with further ones are kept without them.
constexpr size_t kMostPayloads = 1'000'000;

bool LooksLikeTrace(std::string_view head);

// Reads the JSON of torch.profiler in one pass. It keeps what precedes a cut, and counts the events that are damaged.
// `on_bytes` hears on this thread of what is read. Throws Error past a limit, `most_bytes` among them.
TraceEvents ReadTrace(ByteSource& source, double most_bytes, const std::function<void(size_t)>& on_bytes);

}  // namespace paceline
