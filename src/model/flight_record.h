#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace paceline {

// One collective, or one send or receive, in a Flight Recorder's dump.
struct FlightEntry {
  std::string group;
  int64_t group_id = 0;  // Its process's own number for the group.
  int64_t sequence = 0;
  std::string operation;  // `all_reduce`
  std::string payload;    // `1024 Float`
  std::string line;       // Where the user's code called it, if the dump has stacks.
  bool is_pending = false;
  bool is_point_to_point = false;
  int peer = -1;  // Its index in the group.
};

struct FlightGroup {
  std::string description;
  std::vector<int> ranks;           // Empty if the dump does not say.
  std::optional<int64_t> enqueued;  // The last collective that this rank called, if an entry shows it.
};

// What is kept of one rank's dump.
struct FlightRecord {
  std::string backend;
  std::string nccl_version;
  std::map<std::string, FlightGroup> groups;
  std::map<int64_t, int64_t> enqueued_by_id;  // For the groups that have no entries, whose names are not known.
  std::vector<FlightEntry> entries;           // The pending ones and the latest others, oldest first.
};

using SharedFlightRecord = std::shared_ptr<const FlightRecord>;

}  // namespace paceline
