#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launch/gathering.h"
#include "launch/watchdog.h"
#include "model/exchange.h"

namespace paceline {

struct LaunchOptions {
  std::vector<std::string> command;
  std::filesystem::path out;
  int steps = 0;  // 0 for all.
  bool profile = false;
  bool fix = false;
  Compression compression = Compression::kNone;  // Implies `fix`.
  WatchOptions watch;
};

struct LaunchResult {
  int wait_status = 0;
  bool was_killed = false;  // On a stall, which has been reported.
  std::filesystem::path folder;
  Sender::Outcome sent;
};

// The folder with the agent and its library, found from this program's own place.
std::filesystem::path AgentFolder();

// Runs the command with the agent and gathers the other hosts' recordings. Throws Error only before it has started.
LaunchResult RunRecorded(const LaunchOptions& options);

}  // namespace paceline
