#include "launch/supervisor.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/printable.h"
#include "base/signal_names.h"
#include "launch/signal_relay.h"
#include "launch/this_process.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestPreparation = 30s;
constexpr auto kLongestReport = 5min;
constexpr auto kReportAfterInterruption = 2s;
constexpr timespec kTick{0, 100'000'000};

bool AsksForEnd(int signal) { return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM; }

// Never waits for a full pipe, since signals would wait too.
void Warn(const std::string& text) {
  const std::string line = "paceline: " + Printable(text) + "\n";
  pollfd stream{STDERR_FILENO, POLLOUT, 0};
  if (poll(&stream, 1, 0) == 1 && stream.revents == POLLOUT)
    std::ignore = write(STDERR_FILENO, line.data(), line.size());
}

// kill -9 cannot be passed on, so the kernel does it.
pid_t ForkMortal() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) raise(SIGKILL);
  return 0;
}

[[noreturn]] void Observe(const Supervision& supervision, Child child) {
  BlockAllSignals();
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  try {
    Rename("paceline-observer");
    if (!supervision.observer_needs_descriptors) CloseInheritedDescriptors();
    // It holds two for each Python process.
    if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
      files.rlim_cur = files.rlim_max;
      setrlimit(RLIMIT_NOFILE, &files);
    }
    supervision.observe(child);
  } catch (const std::exception& error) {
    Warn(fmt::format("no report: {}", error.what()));
  }
  _exit(0);
}

class Supervisor {
 public:
  explicit Supervisor(const Supervision& supervision) : supervision_(supervision) {}

  [[noreturn]] void Run() {
    ReserveStandardStreams();
    // Until the command starts, a signal does to us what it would do to a command that has just started.
    const Variables variables = StartObserver();
    BlockAllSignals();
    StartCommand(variables);
    RelayUntilEnd();
    AwaitReport();
    waitpid(command_, nullptr, 0);
    ExitLike(state_->exit_code >= 0 ? W_EXITCODE(state_->exit_code, 0) : state_->wait_status.load());
  }

 private:
  Variables StartObserver() {
    try {
      void* shared = mmap(nullptr, sizeof(ChildState), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
      std::array<int, 2> ends{-1, -1};
      if (shared == MAP_FAILED || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0)
        throw Error(std::strerror(errno));
      state_ = new (shared) ChildState;
      channel_.emplace(Socket(ends[0]), "the observer");
      {
        Socket observers_end(ends[1]);
        if ((observer_ = ForkMortal()) < 0) throw Error(std::strerror(errno));
        if (observer_ == 0) Observe(supervision_, Child(*state_, Channel(std::move(observers_end), "paceline run")));
      }
      return ParseVariables(channel_->Receive(In(kLongestPreparation)));
    } catch (const Error& error) {
      GoWithout(error.what());
    }
  }

  [[noreturn]] void BecomeCommand(const Variables& variables) const {
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    inherited_.Restore();
    Become(supervision_.command);
  }

  [[noreturn]] void GoWithout(const std::string& reason) {
    EndObserver();
    Warn(fmt::format("not recording: {}. Training goes on.", reason));
    BecomeCommand(supervision_.variables_without_observer);
  }

  // One that hangs on a disk may never end.
  void EndObserver() {
    if (observer_ <= 0) return;
    kill(observer_, SIGKILL);
    for (int tries = 0; tries < 100 && waitpid(observer_, nullptr, WNOHANG) == 0; ++tries) usleep(10000);
    observer_ = -1;
  }

  void StartCommand(const Variables& variables) {
    if ((command_ = ForkMortal()) < 0) GoWithout(std::strerror(errno));
    if (command_ == 0) BecomeCommand(variables);
    state_->pid = command_;
    CloseInheritedDescriptors();
    try {
      channel_->Send("", In(1s));
    } catch (const Error&) {
      // The observer has ended, which CollectChildren reports.
    }
  }

  void RelayUntilEnd() {
    SignalRelay relay(command_, observer_);
    while (!CollectChildren(relay)) {
      if (!relay.holds_signals()) StopIfCommandHas();
      for (const int signal : relay.Update(1s)) Note(signal);
    }
    shutdown(channel_->socket().get(), SHUT_WR);
  }

  void Note(int signal) {
    if (signal == SIGTSTP || signal == SIGCONT) is_asked_to_stop_ = signal == SIGTSTP;
    if (!AsksForEnd(signal) || state_->interrupting_signal != 0) return;
    state_->interrupted_at = In(0s);
    state_->interrupting_signal = signal;
  }

  // Returns whether the command has ended. As a container's first process, we also get every orphan.
  bool CollectChildren(SignalRelay& relay) {
    for (siginfo_t end{}; waitid(P_ALL, 0, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid != 0; end = {}) {
      if (end.si_pid == command_) {
        // The signal that ended it may have come to us a moment later.
        for (const int signal : relay.Update(0ms)) Note(signal);
        state_->wait_status = end.si_code == CLD_EXITED ? W_EXITCODE(end.si_status, 0) : W_EXITCODE(0, end.si_status);
        return true;
      }
      relay.NoteEnd(end.si_pid);
      if (end.si_pid == observer_)
        CollectObserver(" Training goes on.");
      else
        waitpid(end.si_pid, nullptr, 0);
    }
    return false;
  }

  void CollectObserver(std::string_view outlook) {
    int status = 0;
    if (observer_ <= 0 || waitpid(observer_, &status, WNOHANG) == 0) return;
    observer_ = -1;
    if (WIFSIGNALED(status)) {
      Warn(fmt::format("the observer received {}, so there is no watchdog and no report.{}",
                       SignalName(WTERMSIG(status)), outlook));
    }
  }

  // A shell takes the terminal back only when its own child stops.
  void StopIfCommandHas() {
    siginfo_t stop{};
    if (waitid(P_PID, command_, &stop, WSTOPPED | WNOHANG) != 0 || stop.si_pid == 0) return;
    state_->is_suspended = is_asked_to_stop_ || stop.si_status != SIGSTOP;
    // Whoever stopped only the command will continue only the command, and then it takes the observer to wake us.
    if (!state_->is_suspended && observer_ <= 0) return;
    state_->supervisor_is_stopped = true;
    TakeDefaultAction(stop.si_status);
    state_->supervisor_is_stopped = state_->is_suspended = is_asked_to_stop_ = false;
  }

  // Without us there would be no process left to signal, so a signal only shortens the wait.
  void AwaitReport() {
    sigset_t all;
    sigfillset(&all);
    Deadline give_up = In(kLongestReport);
    for (CollectObserver(""); observer_ > 0 && !HasPassed(give_up); CollectObserver("")) {
      if (AsksForEnd(sigtimedwait(&all, nullptr, &kTick))) give_up = std::min(give_up, In(kReportAfterInterruption));
    }
    if (observer_ > 0) Warn("stopped before the report was done. `paceline diagnose FOLDER` gives it.");
    EndObserver();
  }

  const Supervision& supervision_;
  const InheritedSignals inherited_;
  ChildState* state_ = nullptr;
  std::optional<Channel> channel_;
  pid_t observer_ = -1;
  pid_t command_ = -1;
  bool is_asked_to_stop_ = false;
};

}  // namespace

void Supervise(const Supervision& supervision) { Supervisor(supervision).Run(); }

}  // namespace paceline
