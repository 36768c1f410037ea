#pragma once

#include <array>
#include <optional>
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

  struct LastTrack {
    std::string process;
    std::string thread;
    std::optional<size_t> index;
  };

  KnownName NameOf(Category category, std::string_view text);
  const Table<KnownName>::value_type& FindOrAddName(Category category, std::string_view text);
  Track& TrackOf(const RawEvent& event, bool on_device);
  uint32_t Keep(std::string_view arguments, Wanted wanted);

  TraceEvents& trace_;
  std::array<Table<KnownName>, 7> names_;
  // The last entry that was asked for, for each value of a hash that is quick but weak.
  std::array<std::array<const Table<KnownName>::value_type*, 512>, 7> recent_names_{};
  size_t name_bytes_ = 0;
  Table<size_t> tracks_;
  Table<uint32_t> payloads_;
  std::string key_;
  std::array<LastTrack, 2> last_track_;  // On the CPU, and on a device.
  int operators_without_stack_ = 0;
};

}  // namespace paceline
