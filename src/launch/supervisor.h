#pragma once

#include <functional>
#include <string>
#include <vector>

#include "launch/child.h"

// `paceline run` is two processes. The supervisor is the one that the user started. It only starts the command, passes
// on signals, and stops and ends as the command does. The observer, its other child, does all that can fail: it
// records, watches and reports. So no crash, hung disk or lack of memory of ours ends the command or changes its
// status.

namespace paceline {

struct Supervision {
  // It shares our terminal, streams and process group, so that it behaves as it would alone.
  std::vector<std::string> command;
  // Runs in the observer, with all signals blocked. It must start the child.
  std::function<void(Child&)> observe;
  // For a command that the observer has failed to start.
  Variables variables_without_observer;
  // The observer writes to a path such as /dev/stdout, so it needs more of our descriptors than stderr.
  bool observer_needs_descriptors = false;
};

// Call it before any thread starts.
[[noreturn]] void Supervise(const Supervision& supervision);

}  // namespace paceline
