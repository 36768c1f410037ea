#pragma once

#include <array>
#include <string>
#include <unordered_map>

#include "importers/trace/event_parser.h"
#include "model/trace_events.h"

namespace paceline {

// Files each event in its track, with its name interned and nothing of its arguments that is not needed.
class EventStore {
 public:
  explicit EventStore(TraceEvents& trace) : trace_(trace) {}

  // Throws Error when there are too many events or names.
  void Add(const RawEvent& event);

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  template <typename T>
  using Table = std::unordered_map<std::string, T, Hash, std::equal_to<>>;

  enum class Wanted : uint8_t { kNothing, kCollective, kFirstShape, kSecondShape, kCopy };
  struct KnownName {
    uint32_t index;
    Wanted wanted;
  };

  KnownName NameOf(Category category, std::string_view text);
  Track& TrackOf(const RawEvent& event, bool on_device);
  uint32_t Keep(std::string_view arguments, Wanted wanted);

  TraceEvents& trace_;
  std::array<Table<KnownName>, 7> names_;
  size_t name_bytes_ = 0;
  Table<size_t> tracks_;
  Table<uint32_t> payloads_;
  std::string key_;
  std::array<std::pair<std::string, size_t>, 2> last_track_;  // On the CPU, and on a device.
  int operators_without_stack_ = 0;
};

}  // namespace paceline
