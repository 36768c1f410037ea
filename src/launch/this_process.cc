#include "launch/this_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>

#include "base/printable.h"
#include "base/units.h"
#include "host/system_calls.h"

namespace paceline {
namespace {

constexpr int kExitNotExecutable = 126;
constexpr int kExitNotFound = 127;
constexpr int kExitSignalBase = 128;

}  // namespace

InheritedSignals::InheritedSignals() {
  sigprocmask(SIG_BLOCK, nullptr, &mask_);
  sigaction(SIGCHLD, nullptr, &on_child_);
  if (on_child_.sa_handler == SIG_IGN) std::signal(SIGCHLD, SIG_DFL);
}

void InheritedSignals::Restore() const {
  sigaction(SIGCHLD, &on_child_, nullptr);
  sigprocmask(SIG_SETMASK, &mask_, nullptr);
}

void BlockAllSignals() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
}

void TakeDefaultAction(int signal) {
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  kill(getpid(), signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

void ReserveStandardStreams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

// Our own descriptors all close on exec.
void CloseInheritedDescriptors() {
  for (const std::filesystem::path& entry : EntriesOf("/proc/self/fd")) {
    const int descriptor = ParseInt(entry.filename().string()).value_or(-1);
    if (descriptor != STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0) close(descriptor);
  }
  ReserveStandardStreams();
}

void Rename(std::string_view title) {
  prctl(PR_SET_NAME, std::string(title).c_str());
  std::ifstream file("/proc/self/cmdline", std::ios::binary);
  const std::string arguments(std::istreambuf_iterator<char>(file), {});
  // Started through the loader, the line has more words than our own.
  if (arguments.empty() || std::strcmp(arguments.c_str(), program_invocation_name) != 0) return;
  std::memset(program_invocation_name, 0, arguments.size());
  title.copy(program_invocation_name, arguments.size() - 1);
}

void Become(const std::vector<std::string>& command) {
  const std::vector<char*> words = ExecList(command);
  execvp(words[0], words.data());
  const int error = errno;
  BlockAllSignals();  // A closed pipe must not change the status.
  std::fprintf(stderr, "paceline: cannot run %s: %s\n", Printable(command[0]).c_str(), std::strerror(error));
  _exit(error == ENOENT ? kExitNotFound : kExitNotExecutable);
}

void ExitLike(int wait_status) {
  if (!WIFSIGNALED(wait_status)) _exit(WEXITSTATUS(wait_status));
  prctl(PR_SET_DUMPABLE, 0);  // Our core would overwrite the command's. A limit would not keep it from a pipe.
  TakeDefaultAction(WTERMSIG(wait_status));
  _exit(kExitSignalBase + WTERMSIG(wait_status));  // The first process of a container cannot kill itself.
}

}  // namespace paceline
