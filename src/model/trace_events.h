#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

// One profiler trace as it was read. It lives only until it is summarized. Times are integer nanoseconds.

namespace paceline {

enum class Category : uint8_t { kOperator, kAnnotation, kPython, kRuntime, kKernel, kCopy, kMemset };

constexpr bool IsOnDevice(Category category) { return category >= Category::kKernel; }

struct EventName {
  Category category;
  std::string text;
};

struct Span {
  int64_t start;
  int64_t duration;
  uint32_t name;
  // Of a runtime call and of the device's work: the number that ties the two. Else an index in `payloads`. 0 for none.
  uint32_t link;

  int64_t end() const { return start + duration; }
};

// What the arguments of an event say, for the few kinds where that matters.
struct Payload {
  std::string operation;
  std::string group;
  std::string shape;
  std::string line;  // From a stack that the event itself carries.
  double values = 0;
  double bytes = 0;
  int group_size = 0;
  bool is_int32 = false;
};

// A thread, or a stream of a device.
struct Track {
  bool on_device = false;
  int64_t process = 0;     // Or the device's index.
  std::deque<Span> spans;  // A vector would need twice the memory while it grows.
};

struct TraceHeader {
  std::optional<int> rank;
  std::optional<int> world_size;
  std::string backend;
  std::string host;
  std::vector<std::string> gpus;
  std::vector<std::pair<std::string, std::string>> versions;
  int64_t base_time = 0;
};

struct TraceEvents {
  TraceHeader header;
  std::vector<EventName> names;
  std::vector<Track> tracks;
  std::vector<Payload> payloads = std::vector<Payload>(1);
  std::unordered_map<uint32_t, uint32_t> device_payloads;  // By link.
  int64_t count = 0;
  int64_t damaged = 0;
  bool is_cut = false;
};

}  // namespace paceline
