#pragma once

#include <csignal>
#include <string>
#include <string_view>
#include <vector>

namespace paceline {

// The signal settings that we were started with and have to change. The command gets them back.
class InheritedSignals {
 public:
  // Stops ignoring SIGCHLD, or the kernel would throw the command's status away.
  InheritedSignals();
  void Restore() const;

 private:
  sigset_t mask_{};
  struct sigaction on_child_ {};
};

void BlockAllSignals();
// Lets a signal have its default effect on this process. Returns if it is continued, or if the kernel spares it.
void TakeDefaultAction(int signal);

// Keeps our own files from taking the number of a closed standard stream. The command still finds it closed.
void ReserveStandardStreams();
// Lets go of the descriptors that the command inherits, except stderr. Whoever waits for the command to close one must
// not wait for us.
void CloseInheritedDescriptors();
// Sets what ps shows.
void Rename(std::string_view title);

// Replaces this process with the command, or exits as a shell does when it cannot.
[[noreturn]] void Become(const std::vector<std::string>& command);
// Ends this process as the command ended: with its exit code, or by its signal.
[[noreturn]] void ExitLike(int wait_status);

}  // namespace paceline
