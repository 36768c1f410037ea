#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "recording/format.h"

namespace paceline {

// A live process of the board.
struct StackOwner {
  int pid = 0;
  std::filesystem::path beacon;  // Its file on the board.
  Record identity;
  bool is_visible = false;
  bool is_stopped = false;
  bool is_parting = false;
};

struct PythonStack {
  std::vector<std::string> frames;  // `train.py:3 in main`, the innermost first.
  bool holds_gil = false;
};

// Sends one letter to the agent's thread, and does not wait.
void AskAgent(std::filesystem::path beacon, char request);

// The training thread's stack in each process, by pid, within a few seconds. Each way is tried only where the one
// before got no answer:
// 1. A thread of the agent writes it, which is safe whatever the job does.
// 2. If that cannot get the GIL, the training thread stands in one place, and a signal makes it write its own.
// 3. py-spy, if it is installed, reads it from the process's memory. That needs no running process, and wakes none.
std::map<int, PythonStack> CollectStacks(const std::vector<StackOwner>& owners);

}  // namespace paceline
