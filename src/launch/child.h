#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "control/channel.h"

namespace paceline {

using Variables = std::map<std::string, std::string>;

// In memory that the supervisor and the observer share, so that neither waits for the other.
struct ChildState {
  std::atomic<pid_t> pid = 0;
  std::atomic<int> wait_status = -1;  // Below zero until it ends.
  std::atomic<int> interrupting_signal = 0;
  std::atomic<Deadline> interrupted_at{Deadline()};
  std::atomic<bool> supervisor_is_stopped = false;
  std::atomic<bool> is_suspended = false;
  std::atomic<int> exit_code = -1;  // The observer's, in place of the command's.
};

// The user's command, as the observer sees it. Its pid stays taken for as long as the observer lives.
class Child {
 public:
  Child(ChildState& state, Channel supervisor) : state_(state), supervisor_(std::move(supervisor)) {}

  // Has the supervisor start it, with these variables added.
  void Start(const Variables& variables);
  // Waits until it ends or the time is up. Returns its status as waitpid gives it.
  std::optional<int> Wait(std::chrono::milliseconds longest);
  void Signal(int signal) const;
  // For a command that we end ourselves: `paceline run` then exits with this code.
  void ReplaceStatus(int exit_code) { state_.exit_code = exit_code; }

  pid_t pid() const { return state_.pid; }
  // As by Ctrl-Z.
  bool is_suspended() const { return state_.is_suspended; }
  // When the user or a scheduler first asked for the end.
  std::optional<Deadline> interrupted_at() const;
  int interrupting_signal() const { return state_.interrupting_signal; }

 private:
  ChildState& state_;
  Channel supervisor_;
};

// Reads the message that Child::Start sends.
Variables ParseVariables(std::string_view message);

}  // namespace paceline
