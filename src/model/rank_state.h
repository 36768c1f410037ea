#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/collective.h"

namespace paceline {

constexpr const char* kDefaultGroup = "0";

// A process group, as one member knows it.
struct GroupState {
  std::string description;
  std::vector<int> members;       // Empty if the member does not say.
  std::optional<int64_t> called;  // The sequence number of its latest collective; absent if that is unknown.
};

enum class Life { kRunning, kStopped, kEnded, kUnknown };

// Where a rank stood when its job hung or ended, by the watchdog, a Flight Recorder dump or a timeout in a log.
struct RankState {
  int rank = -1;  // -1 for a launcher.
  int group_size = 0;
  int pid = 0;
  std::string host;
  std::string backend;
  Life life = Life::kUnknown;
  std::optional<int> exit_code;
  int signal = 0;
  bool ended_first = false;  // Of its host's ranks.
  bool holds_gil = false;
  bool awaits_work = false;  // It is in the wait() of an asynchronous operation.
  double backwards = 0;
  std::map<std::string, GroupState> groups;  // It has called nothing in a group that is not here.
  std::vector<Call> calls;                   // The pending ones and the latest others, oldest first.
  std::vector<std::string> stack;            // `file:line in function`, innermost first.
  std::vector<Source> stack_sources;
  Source source;

  // Null if it has made none.
  const Call* LatestCall() const { return calls.empty() ? nullptr : &calls.back(); }
};

}  // namespace paceline
