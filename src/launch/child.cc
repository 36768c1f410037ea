#include "launch/child.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "host/system_calls.h"

namespace paceline {
namespace {

constexpr int kExitNotExecutable = 126;
constexpr int kExitNotFound = 127;
constexpr int kExitSignalBase = 128;

}  // namespace

void Become(const std::vector<std::string>& command) {
  const std::vector<char*> words = ExecList(command);
  execvp(words[0], words.data());
  const int error = errno;
  fmt::print(stderr, "paceline: cannot run {}: {}\n", command[0], std::strerror(error));
  _exit(error == ENOENT ? kExitNotFound : kExitNotExecutable);
}

Child::Child(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables) {
  sigemptyset(&watched_);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) sigaddset(&watched_, signal);
  sigset_t before;
  sigprocmask(SIG_BLOCK, &watched_, &before);
  // If it were ignored, the kernel would throw the command's status away.
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  pid_ = fork();
  if (pid_ < 0) throw Error(fmt::format("cannot start {}: {}", command[0], std::strerror(errno)));
  if (pid_ == 0) {
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    Become(command);
  }
  // A closed stderr or a limit on file sizes must not kill us, since we are the command's parent.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

std::optional<int> Child::Wait(std::chrono::milliseconds longest) {
  const timespec timeout{longest.count() / 1000, longest.count() % 1000 * 1000000};
  siginfo_t info{};
  const int signal = sigtimedwait(&watched_, &info, &timeout);
  // The terminal has sent Ctrl-C to the command too. A hang-up may have come to us alone, as the session's leader.
  if (signal > 0 && signal != SIGCHLD && (info.si_code != SI_KERNEL || (signal == SIGHUP && getsid(0) == getpid())))
    Signal(signal);
  if (!interrupted_at_ && signal > 0 && signal != SIGCHLD && signal != SIGUSR1 && signal != SIGUSR2) {
    interrupted_at_ = std::chrono::steady_clock::now();
    interrupting_signal_ = signal;
  }
  int status = 0;
  return waitpid(pid_, &status, WNOHANG) == pid_ ? std::optional(status) : std::nullopt;
}

void Child::Signal(int signal) const { kill(pid_, signal); }

void ExitLike(int wait_status) {
  std::fflush(nullptr);
  if (!WIFSIGNALED(wait_status)) _exit(WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  const rlimit no_core{0, 0};  // Ours would overwrite the command's.
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(signal);
  _exit(kExitSignalBase + signal);
}

}  // namespace paceline
