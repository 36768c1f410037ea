#include "tune/process_tree.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "host/host_facts.h"
#include "host/system_calls.h"
#include "launch/this_process.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 50ms;
constexpr auto kLongestEnd = 30s;  // One that is stuck in the GPU's driver may never end.

std::vector<pid_t> DescendantsOf(pid_t root) {
  std::multimap<pid_t, pid_t> children;
  for (const std::filesystem::path& entry : EntriesOf("/proc")) {
    const std::optional<int> pid = ParseInt(entry.filename().string());
    const std::string stat = pid ? ProcessFile(*pid, "stat") : "";
    // The name, which may hold anything, is followed by the state and the parent.
    if (const size_t name_end = stat.rfind(") "); name_end != std::string::npos)
      children.emplace(ToInt(LeadingNumber(stat.substr(name_end + 3)).value_or(0)), *pid);
  }
  std::vector<pid_t> found = {root};
  for (size_t i = 0; i < found.size(); ++i) {
    const auto [first, last] = children.equal_range(found[i]);
    for (auto child = first; child != last; ++child) found.push_back(child->second);
    children.erase(first, last);
  }
  return {found.begin() + 1, found.end()};
}

// All are stopped first, so that no launcher sees a rank end and starts another.
void KillDescendants() {
  for (const Deadline give_up = In(kLongestEnd); !HasPassed(give_up); usleep(10000)) {
    const std::vector<pid_t> processes = DescendantsOf(getpid());
    for (const int signal : {SIGSTOP, SIGKILL}) {
      for (const pid_t pid : processes) kill(pid, signal);
    }
    pid_t ended = 0;
    while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) continue;
    if (ended < 0) return;
  }
}

[[noreturn]] void Keep(const std::vector<std::string>& command, const Variables& variables, const Socket& log,
                       Channel owner) {
  const InheritedSignals inherited;
  BlockAllSignals();
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const Socket nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  dup2(nothing.get(), STDIN_FILENO);
  dup2(log.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);
  const pid_t root = fork();
  if (root == 0) {
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    setpgid(0, 0);  // A script's `kill 0` must spare the keeper.
    inherited.Restore();
    Become(command);
  }
  try {
    while (root > 0 && !owner.HasInput(In(kTick))) {
      int status = 0;
      for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended == root) owner.Send(std::to_string(status), In(1s));
      }
    }
  } catch (const Error&) {
    // The owner has gone.
  }
  KillDescendants();
  _exit(0);
}

}  // namespace

ProcessTree::ProcessTree(const std::vector<std::string>& command, const Variables& variables,
                         const std::filesystem::path& log) {
  const auto failure = [&] {
    return Error(fmt::format("cannot start a trial in {}: {}", log.parent_path().string(), std::strerror(errno)));
  };
  const Socket output(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  std::array<int, 2> ends{-1, -1};
  if (output.get() < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0)
    throw failure();
  channel_.emplace(Socket(ends[0]), "the trial");
  Socket keepers_end(ends[1]);
  if ((keeper_ = fork()) < 0) throw failure();
  if (keeper_ > 0) return;
  channel_.reset();
  Keep(command, variables, output, Channel(std::move(keepers_end), "paceline tune"));
}

ProcessTree::~ProcessTree() {
  channel_.reset();
  while (waitpid(keeper_, nullptr, 0) < 0 && errno == EINTR) continue;
}

std::optional<int> ProcessTree::WaitStatus() {
  try {
    if (!wait_status_ && channel_->HasInput(In(0s))) wait_status_ = ParseInt(channel_->Receive(In(1s)));
  } catch (const Error&) {
    wait_status_ = W_EXITCODE(0, SIGKILL);  // Nothing else ends the keeper.
  }
  return wait_status_;
}

std::vector<pid_t> ProcessTree::Processes() const { return DescendantsOf(keeper_); }

}  // namespace paceline
