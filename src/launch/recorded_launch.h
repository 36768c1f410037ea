#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launch/gathering.h"
#include "launch/watchdog.h"
#include "model/exchange.h"
#include "model/tunables.h"

namespace paceline {

struct LaunchOptions {
  std::vector<std::string> command;
  std::filesystem::path out;
  int steps = 0;  // 0 for all.
  bool profile = false;
  bool fix = false;
  Compression compression = Compression::kNone;  // Implies `fix`.
  TunedSettings tuned;
  std::string tuned_job;  // What the agent should find, as lines of `key=value`.
  WatchOptions watch;
};

struct LaunchResult {
  bool was_killed = false;       // On a stall, which has been reported.
  bool ended_well = false;       // With status 0, or as --steps asked.
  int wait_status = 0;           // The command's.
  std::filesystem::path folder;  // Empty if none could be made.
  Sender::Outcome sent;
};

// The folder with the agent and its library, found from this program's own place.
std::filesystem::path AgentFolder();

// What starts the agent in a command. `invitation` is `port:token`, at which other hosts reach this one.
Variables AgentVariables(const LaunchOptions& options, const std::filesystem::path& folder, const std::string& launch,
                         const std::string& invitation);

// What a command needs that is not recorded: nothing, unless the agent has to stop it or change it.
Variables VariablesWithoutRecording(const LaunchOptions& options);

// Runs the command with the agent and gathers the other hosts' recordings. It is the observer's work.
LaunchResult RunRecorded(const LaunchOptions& options, Child& child);

}  // namespace paceline
