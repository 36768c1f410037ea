#include "launch/rank_stacks.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>
#include <thread>

#include "base/text.h"
#include "base/units.h"
#include "control/helper_process.h"
#include "host/host_facts.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Owners = std::vector<const StackOwner*>;

constexpr auto kAnswerWait = 500ms;
constexpr auto kGilWait = 500ms;
constexpr double kFewestWakes = 15;
constexpr auto kWaitWithoutGil = 300ms;
constexpr auto kSpyWait = 1s;
constexpr size_t kMostFrames = 60;

void AddFrame(std::string frame, std::vector<std::string>& frames) {
  if (frames.size() < kMostFrames && !Contains(frame, "/paceline/agent/")) frames.push_back(std::move(frame));
}

// From lines such as `  File "train.py", line 3 in main`. faulthandler heads each thread's with `Thread 0x00007f01 (`.
PythonStack WrittenStack(const StackOwner& owner) {
  PythonStack stack;
  const std::string own_heading = Lower(After(owner.identity.Text("pthread"), "0x")) + " ";
  bool is_training_thread = true;
  std::istringstream file(owner.heartbeat->TextFrom(owner.stack_offset));
  for (std::string line; std::getline(file, line) && !file.eof();) {
    stack.awaits_work |= line == "Awaits";
    if (StartsWithAny(line, {"Thread 0x", "Current thread 0x"})) {
      // The agent's own answer may have come after all.
      if (!stack.frames.empty()) break;
      stack.holds_gil = is_training_thread = Contains(line, own_heading);
    } else if (const std::string_view rest = After(line, "File \""); is_training_thread && !rest.empty()) {
      AddFrame(fmt::format("{}:{}", Before(rest, "\", line "), After(rest, "\", line ")), stack.frames);
    }
  }
  return stack;
}

// Returns those that have written nothing by the deadline.
Owners AwaitFrames(Owners silent, Deadline deadline) {
  for (; !silent.empty() && !HasPassed(deadline); std::this_thread::sleep_for(20ms))
    std::erase_if(silent, [](const StackOwner* owner) { return !WrittenStack(*owner).frames.empty(); });
  return silent;
}

// A thread that waits for the GIL wakes every 5 ms to ask for it. One that is starved of CPU does not.
double WakesOfAnswerer(const StackOwner& owner) {
  const std::string status =
      ProcessFile(owner.pid, fmt::format("task/{}/status", owner.heartbeat->head().answerer.load()));
  return NumberAfter(status, "\nvoluntary_ctxt_switches:").value_or(0);
}

// The job's environment need not be on the PATH.
std::string SpyFor(const StackOwner& owner) {
  const std::string command = ProcessFile(owner.pid, "cmdline");
  const fs::path beside_python = fs::path(command.substr(0, command.find('\0'))).replace_filename("py-spy");
  return beside_python.is_absolute() && access(beside_python.c_str(), X_OK) == 0 ? beside_python.string() : "py-spy";
}

// From `Thread 123 (idle)`, or before Python 3.11 `Thread 0x7F01 (idle)`, and then lines such as `  main (train.py:3)`.
std::vector<std::string> SpiedFrames(const StackOwner& owner, std::string_view dump) {
  std::vector<std::string> frames;
  bool is_training_thread = false;
  for (const std::string_view line : Split(dump, "\n")) {
    if (line.starts_with("Thread ")) {
      is_training_thread =
          IsOneOf(Before(After(line, " "), " "), {owner.identity.Text("thread"), owner.identity.Text("pthread")});
    } else if (is_training_thread && line.ends_with(')')) {
      const std::string_view call = Trim(line.substr(0, line.size() - 1));
      AddFrame(fmt::format("{} in {}", After(call, " ("), Before(call, " (")), frames);
    }
  }
  return frames;
}

void SpyOnTheRest(const std::vector<StackOwner>& owners, std::map<int, PythonStack>& stacks) {
  std::map<const StackOwner*, HelperProcess> spies;
  for (const StackOwner& owner : owners) {
    if (!owner.is_visible || !stacks[owner.pid].frames.empty()) continue;
    const std::vector<std::string> command = {SpyFor(owner),      "dump",  "--nonblocking",
                                              "--full-filenames", "--pid", std::to_string(owner.pid)};
    spies.try_emplace(&owner, command, std::map<std::string, std::string>{{"CLICOLOR_FORCE", "0"}});
  }
  for (const Deadline deadline = In(kSpyWait); auto& [owner, spy] : spies) {
    if (spy.Read(deadline)) stacks[owner->pid].frames = SpiedFrames(*owner, spy.output());
  }
}

}  // namespace

std::map<int, PythonStack> CollectStacks(const std::vector<StackOwner>& owners) {
  Owners running;
  for (const StackOwner& owner : owners) {
    if (owner.is_stopped) continue;
    owner.heartbeat->head().Ask(kWriteStack);
    running.push_back(&owner);
  }
  const Owners slow = AwaitFrames(running, In(kAnswerWait));
  std::map<const StackOwner*, double> wakes;
  for (const StackOwner* owner : slow) wakes[owner] = WakesOfAnswerer(*owner);
  Owners without_gil = AwaitFrames(slow, In(kGilWait));
  std::erase_if(without_gil, [&](auto* owner) {
    return !owner->is_visible || WakesOfAnswerer(*owner) - wakes[owner] < kFewestWakes;
  });
  for (const StackOwner* owner : without_gil) owner->heartbeat->head().Ask(kWriteStackWithoutGil);
  AwaitFrames(without_gil, In(kWaitWithoutGil));
  if (!without_gil.empty()) std::this_thread::sleep_for(50ms);  // faulthandler writes word by word.

  std::map<int, PythonStack> stacks;
  for (const StackOwner* owner : running) stacks[owner->pid] = WrittenStack(*owner);
  SpyOnTheRest(owners, stacks);
  return stacks;
}

}  // namespace paceline
