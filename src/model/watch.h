#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/source.h"

// What the watchdog of one `paceline run` saw of its ranks. docs/formats.md has the file that it is read from.

namespace paceline {

// The name under which DDP's own collectives are watched, since Python sees only the backward around them.
constexpr std::string_view kExchangeCall = "backward";

struct WatchedCall {
  std::string group;
  std::vector<int> members;  // Empty for all ranks.
  std::string name;
  double bytes = 0;         // Only where they must agree.
  std::optional<int> from;  // The root or the peer, as a rank of the job.
  std::optional<int> to;
  // The backend's count of the group's collectives before the call, and after it. Absent where ranks may differ in it.
  std::optional<double> before;
  std::optional<double> after;
  int64_t order = 0;  // Among its process's calls.
  bool is_async = false;
  bool is_inside = false;
  bool has_raised = false;
  std::string line;
  Source source;
};

enum class Life { kRunning, kStopped, kEnded };

struct WatchedRank {
  int rank = -1;  // -1 for a launcher.
  int group_size = 0;
  int pid = 0;
  std::string host;
  std::string backend;
  Life life = Life::kRunning;
  std::optional<int> exit_code;
  int signal = 0;
  bool ended_first = false;  // Of its host's ranks.
  bool holds_gil = false;
  bool awaits_work = false;  // It is in the wait() of an asynchronous operation.
  double backwards = 0;
  std::vector<WatchedCall> calls;  // The latest few of each group.
  std::vector<std::string> stack;  // `file:line in function`, innermost first.
  std::vector<Source> stack_sources;
  Source source;
};

struct Watch {
  std::string launch;
  std::string job;
  std::string master;
  bool is_stall = false;     // Else it was taken when the command ended.
  bool is_declared = false;  // No rank on any host was making progress.
  bool was_interrupted = false;
  double idle_seconds = 0;
  std::vector<WatchedRank> ranks;
  Source source;
};

}  // namespace paceline
