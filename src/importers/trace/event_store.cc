#include "importers/trace/event_store.h"

#include <fmt/core.h>

#include <cstring>

#include "base/error.h"
#include "base/python_frames.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/trace/json_text.h"
#include "importers/trace/trace_reader.h"

namespace paceline {
namespace {

constexpr int64_t kMostEvents = 200'000'000;
constexpr size_t kLongestName = 4096;  // The rest is dropped. Some kernels' names are pages long.
constexpr size_t kMostNameBytes = 256 << 20;
constexpr size_t kMostTracks = 100'000;
constexpr int kPatienceForStacks = 200;  // Operators carry them either all or none.

// With the names of 2021, and of the profiler before that, whose events have no category.
std::optional<Category> CategoryOf(const RawEvent& event) {
  const std::string_view text = event.category;
  if (text == "cpu_op" || text == "Operator") return Category::kOperator;
  if (text == "python_function") return Category::kPython;
  if (IsOneOf(text, {"cuda_runtime", "Runtime", "cuda_driver", "xpu_runtime"})) return Category::kRuntime;
  if (text == "kernel" || text == "Kernel") return Category::kKernel;
  if (text == "user_annotation") return Category::kAnnotation;
  if (text == "gpu_memcpy" || text == "Memcpy") return Category::kCopy;
  if (text == "gpu_memset" || text == "Memset") return Category::kMemset;
  if (text.empty() && event.process == "CPU functions") return Category::kOperator;
  return std::nullopt;
}

std::string Unescaped(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 1 < text.size() && Contains("\"\\/", text.substr(i + 1, 1))) ++i;
    plain += text[i];
  }
  return plain;
}

// Of the length, the middle and the end: names begin alike, and some are pages long.
size_t QuickHash(std::string_view text) {
  uint64_t hash = text.size();
  if (text.size() < sizeof hash) return text.empty() ? 0 : hash * 31 + static_cast<unsigned char>(text.back());
  for (const size_t at : {(text.size() - sizeof hash) / 2, text.size() - sizeof hash}) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, text.data() + at, sizeof bytes);
    hash = (hash + bytes) * 0x9E3779B97F4A7C15;
  }
  return hash >> 55;
}

std::string_view AtEitherKey(std::string_view json, std::string_view key, std::string_view older) {
  const std::string_view value = AtKey(json, key);
  return value.empty() ? AtKey(json, older) : value;
}

double BytesOfType(std::string_view name) {
  const std::string type = Lower(name);
  if (ContainsAny(type, {"float8", "char", "byte", "bool"})) return 1;
  if (ContainsAny(type, {"half", "16", "short"})) return 2;
  return ContainsAny(type, {"double", "long"}) ? 8 : 4;
}

// Of the input with this index, from a list such as `[[32, 3], [8]]`.
void ReadShape(std::string_view arguments, int input, Payload& payload) {
  std::string_view inputs = ContainerAt(AtEitherKey(arguments, "\"Input Dims\"", "\"Input dims\""));
  for (int i = 0; i < input; ++i) inputs = After(inputs, "]");
  inputs = Before(inputs, "]");
  const std::string_view dimensions = inputs.substr(inputs.rfind('[') + 1);
  if (Trim(dimensions, kJsonSpace).empty()) return;
  payload.values = 1;
  for (const std::string_view dimension : Split(dimensions, ",")) {
    const int64_t size = std::max<int64_t>(0, IntegerAt(Trim(dimension, kJsonSpace)).value_or(0));
    payload.values = std::min(payload.values * static_cast<double>(size), 1e15);
    if (payload.shape.size() < 64) payload.shape += fmt::format("{}{}", payload.shape.empty() ? "" : "x", size);
  }
}

// Torch 1.9 and 1.10 give each operator its stack, innermost first.
std::string_view OwnLineIn(std::string_view stack) {
  for (const std::string_view frame : Split(stack, ";")) {
    if (IsUsersFrame(frame)) return frame;
  }
  return {};
}

}  // namespace

void EventStore::Add(const RawEvent& event) {
  const std::optional<Category> category = CategoryOf(event);
  if (!category) return;
  if (++trace_.count > kMostEvents)
    throw Error(fmt::format("it has over {} events, which is the limit", FormatCount(kMostEvents)));
  const KnownName name = NameOf(*category, event.name.substr(0, kLongestName));
  Span span{event.start, event.duration, name.index, 0};
  if (IsOnDevice(*category) || *category == Category::kRuntime) {
    span.link = static_cast<uint32_t>(IntegerAt(AtKey(event.arguments, "\"correlation\"")).value_or(0));
    if (name.wanted != Wanted::kNothing && span.link != 0)
      trace_.device_payloads[span.link] = Keep(event.arguments, name.wanted);
  } else if (name.wanted != Wanted::kNothing ||
             (*category == Category::kOperator && operators_without_stack_ < kPatienceForStacks)) {
    span.link = Keep(event.arguments, name.wanted);
  }
  TrackOf(event, IsOnDevice(*category)).spans.push_back(span);
}

EventStore::KnownName EventStore::NameOf(Category category, std::string_view text) {
  auto& recent = recent_names_.at(static_cast<size_t>(category));
  auto& entry = recent[QuickHash(text) % recent.size()];
  if (entry == nullptr || entry->first != text) entry = &FindOrAddName(category, text);
  return entry->second;
}

const EventStore::Table<EventStore::KnownName>::value_type& EventStore::FindOrAddName(Category category,
                                                                                      std::string_view text) {
  Table<KnownName>& known = names_.at(static_cast<size_t>(category));
  if (const auto found = known.find(text); found != known.end()) return *found;
  if ((name_bytes_ += text.size() + sizeof(EventName)) > kMostNameBytes)
    throw Error(fmt::format("its events' names take over {}, which is the limit", FormatBytes(kMostNameBytes)));
  KnownName name{static_cast<uint32_t>(trace_.names.size()), Wanted::kNothing};
  if (category == Category::kKernel ? ContainsAny(text, {"nccl", "rccl"})
                                    : StartsWithAny(text, {"nccl:", "gloo:", "mpi:", "ucc:", "xccl:"})) {
    name.wanted = Wanted::kCollective;
  } else if (IsOneOf(text, {"aten::conv1d", "aten::conv2d", "aten::conv3d", "aten::linear",
                            "torch::autograd::AccumulateGrad"})) {
    name.wanted = Wanted::kFirstShape;
  } else if (text == "aten::embedding") {
    name.wanted = Wanted::kSecondShape;
  } else if (category == Category::kCopy && Contains(text, "Pinned")) {
    name.wanted = Wanted::kCopy;
  }
  trace_.names.push_back({category, Unescaped(text)});
  return *known.emplace(text, name).first;
}

Track& EventStore::TrackOf(const RawEvent& event, bool on_device) {
  LastTrack& last = last_track_.at(on_device);
  if (last.index && event.thread == last.thread && event.process == last.process) return trace_.tracks[*last.index];
  key_.assign(on_device ? "d" : "c").append(event.process.substr(0, 64)).append("/").append(event.thread.substr(0, 64));
  const auto [entry, is_new] = tracks_.try_emplace(key_, trace_.tracks.size());
  if (is_new) trace_.tracks.push_back({on_device, IntegerAt(event.process).value_or(0)});
  if (trace_.tracks.size() > kMostTracks)
    throw Error(fmt::format("it has over {} threads and streams, which is the limit", kMostTracks));
  last.process = event.process;
  last.thread = event.thread;
  last.index = entry->second;
  return trace_.tracks[entry->second];
}

uint32_t EventStore::Keep(std::string_view arguments, Wanted wanted) {
  Payload payload;
  if (operators_without_stack_ < kPatienceForStacks) {
    const std::string_view stack = StringAt(AtKey(arguments, "\"Call stack\""));
    operators_without_stack_ = stack.empty() ? operators_without_stack_ + 1 : -kPatienceForStacks;
    payload.line = Unescaped(OwnLineIn(stack).substr(0, kLongestName));
  }
  if (wanted == Wanted::kCopy) {
    payload.bytes = static_cast<double>(IntegerAt(AtKey(arguments, "\"bytes\"")).value_or(0));
  } else if (wanted != Wanted::kNothing) {
    ReadShape(arguments, wanted == Wanted::kSecondShape ? 1 : 0, payload);
    std::string_view type = StringAt(AtKey(arguments, "\"dtype\""));
    if (type.empty()) type = Before(After(ContainerAt(AtKey(arguments, "\"Input type\"")), "\""), "\"");
    for (const std::string_view key : {"\"In msg nelems\"", "\"Out msg nelems\""}) {
      if (wanted == Wanted::kCollective)
        payload.values = std::max(payload.values, static_cast<double>(IntegerAt(AtKey(arguments, key)).value_or(0)));
    }
    payload.bytes = payload.values * BytesOfType(type);
    payload.is_int32 = type == "int" || type == "Int";
  }
  if (wanted == Wanted::kCollective) {
    payload.operation = StringAt(AtKey(arguments, "\"Collective name\"")).substr(0, 64);
    payload.group = StringAt(AtKey(arguments, "\"Process Group Name\"")).substr(0, 64);
    payload.group_size = ToInt(static_cast<double>(IntegerAt(AtKey(arguments, "\"Group size\"")).value_or(0)));
  }
  if (payload.bytes <= 0 && payload.line.empty() && payload.operation.empty()) return 0;
  key_ = fmt::format("{}|{}|{}|{}|{}|{}", payload.operation, payload.group, payload.shape, payload.line, payload.bytes,
                     payload.is_int32);
  if (const auto known = payloads_.find(key_); known != payloads_.end()) return known->second;
  if (trace_.payloads.size() == kMostPayloads) return 0;
  trace_.payloads.push_back(std::move(payload));
  return payloads_[key_] = trace_.payloads.size() - 1;
}

}  // namespace paceline
