#include "launch/signal_relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "launch/process_state.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

constexpr auto kWaitForWitness = 100ms;  // A scheduler signals a job's processes one after another.
constexpr auto kWaitForBusyWitness = 2s;
constexpr auto kHoldingTick = 2ms;

int OpenOwnSignals(int flags) {
  sigset_t all;
  sigfillset(&all);
  return signalfd(-1, &all, flags);
}

// False if the command's queue is full.
bool Send(pid_t command, const signalfd_siginfo& received) {
  const int signal = static_cast<int>(received.ssi_signo);
  if (received.ssi_code != SI_QUEUE) return kill(command, signal), true;
  siginfo_t info{};
  info.si_signo = signal;
  info.si_code = SI_QUEUE;
  info.si_pid = static_cast<pid_t>(received.ssi_pid);
  info.si_uid = received.ssi_uid;
  info.si_ptr = reinterpret_cast<void*>(received.ssi_ptr);  // NOLINT(performance-no-int-to-ptr)
  return syscall(SYS_rt_sigqueueinfo, command, signal, &info) == 0 || errno != EAGAIN;
}

}  // namespace

// The witness starts after the command, so it has no signal that came before there was a command.
SignalRelay::SignalRelay(pid_t command, pid_t observer)
    : command_(command), observer_(observer), own_signals_(OpenOwnSignals(SFD_CLOEXEC | SFD_NONBLOCK)) {
  StartWitness();
}

SignalRelay::~SignalRelay() { StopWitness(); }

bool SignalRelay::SharesOurGroup() const { return getpgid(command_) == getpgrp(); }

void SignalRelay::StartWitness() {
  witness_shares_group_ = SharesOurGroup();
  std::array<int, 2> ends{-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  witness_signals_ = Socket(ends[0]);
  const Socket witness_end(ends[1]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  const pid_t parent = getpid();
  if ((witness_ = fork()) != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (!witness_shares_group_) {
    setpgid(0, 0);
    // What came to our group until now has missed the command.
    const int early = OpenOwnSignals(SFD_CLOEXEC | SFD_NONBLOCK);
    for (signalfd_siginfo info{}; read(early, &info, sizeof info) > 0;) continue;
  }
  if (getppid() == parent && dup2(OpenOwnSignals(SFD_CLOEXEC), STDIN_FILENO) >= 0 &&
      dup2(ends[1], STDOUT_FILENO) >= 0) {
    close(STDERR_FILENO);
    std::array<char*, 1> no_variables{};
    execle("/bin/cat", "cat", nullptr, no_variables.data());
    execlp("cat", "cat", nullptr);
  }
  _exit(1);
}

void SignalRelay::StopWitness() {
  if (witness_ > 0 && kill(witness_, SIGKILL) == 0) waitpid(witness_, nullptr, 0);
  witness_ = -1;
  witness_signals_ = Socket(-1);
  witnessed_.clear();
}

void SignalRelay::NoteEnd(pid_t child) {
  if (child == witness_) witness_ = -1;
}

void SignalRelay::HearWitness() {
  // A command that has left our group misses the signals to it, and so must the witness.
  if (SharesOurGroup() != witness_shares_group_) {
    StopWitness();
    StartWitness();
  }
  std::erase_if(witnessed_, [](const Arrival& arrival) { return HasPassed(arrival.due); });
  signalfd_siginfo info{};
  ssize_t count = 0;
  while ((count = read(witness_signals_.get(), &info, sizeof info)) == sizeof info)
    witnessed_.push_back({info, In(kWaitForWitness)});
  if (count >= 0) witness_signals_ = Socket(-1);
}

// The rest are about this process: its children, its writes and its CPU time.
bool SignalRelay::IsForCommand(const signalfd_siginfo& info) const {
  if (info.ssi_code > 0) return info.ssi_signo != SIGCHLD && info.ssi_signo != SIGXCPU;
  const auto sender = static_cast<pid_t>(info.ssi_pid);
  return sender != getpid() && sender != observer_;
}

bool SignalRelay::IsFromTerminal(const signalfd_siginfo& info) const {
  constexpr std::array<uint32_t, 6> kToGroup = {SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};
  return info.ssi_code == SI_KERNEL && std::ranges::count(kToGroup, info.ssi_signo) > 0 && SharesOurGroup();
}

void SignalRelay::DropWitnessed() {
  std::erase_if(witnessed_, [&](const Arrival& seen) {
    const auto is_same = [&](const Arrival& own) {
      return own.info.ssi_signo == seen.info.ssi_signo && own.info.ssi_pid == seen.info.ssi_pid;
    };
    // Only real-time signals are counted. `timeout` sends the others to us and then to the group, and the kernel would
    // have merged the two.
    if (static_cast<int>(seen.info.ssi_signo) < SIGRTMIN) return std::erase_if(held_, is_same) > 0;
    const auto first = std::ranges::find_if(held_, is_same);
    if (first == held_.end()) return false;
    held_.erase(first);
    return true;
  });
}

void SignalRelay::PassOnDue(bool witness_is_idle) {
  for (; !held_.empty(); held_.pop_front()) {
    const Arrival& first = held_.front();
    const bool is_due =
        witness_signals_.get() < 0 || HasPassed(first.due + (witness_is_idle ? 0s : kWaitForBusyWitness));
    if (!is_due || !Send(command_, first.info)) return;
  }
}

std::vector<int> SignalRelay::Update(std::chrono::milliseconds longest) {
  std::array<pollfd, 2> sources{{{own_signals_.get(), POLLIN, 0}, {witness_signals_.get(), POLLIN, 0}}};
  poll(sources.data(), sources.size(), static_cast<int>((held_.empty() ? longest : kHoldingTick).count()));
  // On a busy machine, the witness may have a signal and still wait for a CPU.
  const char state = held_.empty() ? 'S' : StateOfProcess(witness_);
  HearWitness();
  std::vector<int> signals;
  for (signalfd_siginfo info{}; read(own_signals_.get(), &info, sizeof info) == sizeof info;) {
    if (!IsForCommand(info)) continue;
    signals.push_back(static_cast<int>(info.ssi_signo));
    if (!IsFromTerminal(info)) held_.push_back({info, In(kWaitForWitness)});
  }
  DropWitnessed();
  PassOnDue(state != 'R' && state != 'D');
  return signals;
}

}  // namespace paceline
