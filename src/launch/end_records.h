#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace paceline {

struct ProcessEnd {
  std::optional<int> wait_status;  // Its parent may have collected it first.
  bool was_replaced = false;       // A later process had its rank.
  bool is_first = false;           // Of this host's ranks.
};

// How the command that `paceline run` started came to its end.
struct LaunchEnd {
  int command_pid = 0;
  int wait_status = 0;
  std::string reason;  // If it was told to end: `steps`, `hang` or a signal's name.
  std::chrono::steady_clock::time_point told_at;
  std::map<int, ProcessEnd> processes;  // By pid.
};

// Appends an `end` record to each recording of this launch, since a process cannot note its own exit status.
void AppendEndRecords(const std::filesystem::path& folder, const std::string& launch, const LaunchEnd& end);

}  // namespace paceline
