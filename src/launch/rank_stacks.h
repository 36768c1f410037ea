#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "recording/format.h"

namespace paceline {

// A live process with a heartbeat.
struct StackOwner {
  int pid = 0;
  std::filesystem::path heartbeat_file;
  Record identity;
  int answerer = 0;  // The id of the agent's thread.
  bool is_visible = false;
  bool is_stopped = false;
  bool is_exiting = false;
};

struct PythonStack {
  std::vector<std::string> frames;  // `train.py:3 in main`, the innermost first.
  bool holds_gil = false;
  bool awaits_work = false;
};

// Sends a one-byte request to the agent's thread, and does not wait.
void AskAgent(std::filesystem::path heartbeat_file, char request);

// The training thread's stack in each process, by pid, within a few seconds. Each way is tried only where the one
// before got no answer:
// 1. A thread of the agent writes it, which is safe whatever the job does.
// 2. If that thread cannot get the GIL, no frames can change, so a signal makes it write them without the GIL. The
//    job's own threads are never signalled: that would cut short a sleep or a poll.
// 3. py-spy, if it is installed, reads it from the process's memory. That needs no running process, and wakes none.
std::map<int, PythonStack> CollectStacks(const std::vector<StackOwner>& owners);

}  // namespace paceline
