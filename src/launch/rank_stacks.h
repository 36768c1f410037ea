#pragma once

#include <map>
#include <string>
#include <vector>

#include "launch/heartbeat_file.h"
#include "recording/format.h"

namespace paceline {

// A live process with a heartbeat.
struct StackOwner {
  int pid = 0;
  const HeartbeatFile* heartbeat = nullptr;
  size_t stack_offset = 0;  // Earlier stacks end here.
  Record identity;
  bool is_visible = false;
  bool is_stopped = false;
};

struct PythonStack {
  std::vector<std::string> frames;  // `train.py:3 in main`, the innermost first.
  bool holds_gil = false;
  bool awaits_work = false;
};

// The training thread's stack in each process, by pid, within a few seconds. Each way is tried only where the one
// before got no answer:
// 1. A thread of the agent writes it, which is safe whatever the job does.
// 2. If that thread cannot get the GIL, no frames can change, so a native thread writes them without the GIL. No
//    signal is sent: that could cut short a sleep or a poll, or run a handler of the job's.
// 3. py-spy, if it is installed, reads it from the process's memory. That needs no running process, and wakes none.
std::map<int, PythonStack> CollectStacks(const std::vector<StackOwner>& owners);

}  // namespace paceline
