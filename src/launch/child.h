#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace paceline {

// The user's command. It shares our terminal, streams and process group, so that it behaves as it would alone.
// Construct it before any thread: it blocks the signals that it forwards.
class Child {
 public:
  Child(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables);

  // Forwards signals until the command ends or the time is up. Returns its status as waitpid gives it.
  std::optional<int> Wait(std::chrono::milliseconds longest);
  void Signal(int signal) const;
  pid_t pid() const { return pid_; }
  // When the user or a scheduler first asked for the end.
  std::optional<std::chrono::steady_clock::time_point> interrupted_at() const { return interrupted_at_; }
  int interrupting_signal() const { return interrupting_signal_; }

 private:
  pid_t pid_ = -1;
  sigset_t watched_{};
  std::optional<std::chrono::steady_clock::time_point> interrupted_at_;
  int interrupting_signal_ = 0;
};

// Replaces this process with the command, or exits as a shell does when it cannot.
[[noreturn]] void Become(const std::vector<std::string>& command);

// Ends this process as the command ended: with its exit code, or by its signal.
[[noreturn]] void ExitLike(int wait_status);

}  // namespace paceline
