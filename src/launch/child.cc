#include "launch/child.h"

#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "launch/process_state.h"

namespace paceline {
namespace {

constexpr std::string_view kSeparator("\0", 1);

}  // namespace

Variables ParseVariables(std::string_view message) {
  Variables variables;
  for (; !message.empty(); message = After(message, kSeparator))
    variables.emplace(Before(message, "="), After(Before(message, kSeparator), "="));
  return variables;
}

// The supervisor answers once the command runs, and shuts the channel when it has ended.
void Child::Start(const Variables& variables) {
  std::string message;
  for (const auto& [name, value] : variables) message.append(name).append("=").append(value).append(kSeparator);
  supervisor_.Send(message, In(std::chrono::hours(24)));
  supervisor_.Receive(In(std::chrono::hours(24)));
}

std::optional<int> Child::Wait(std::chrono::milliseconds longest) {
  supervisor_.HasInput(In(longest));
  if (state_.wait_status >= 0) return state_.wait_status;
  // The supervisor stops when the command does, and then cannot see that someone has continued or killed the command.
  if (state_.supervisor_is_stopped && StateOfProcess(pid()) != 'T') kill(getppid(), SIGCONT);
  return std::nullopt;
}

void Child::Signal(int signal) const { kill(pid(), signal); }

std::optional<Deadline> Child::interrupted_at() const {
  return state_.interrupting_signal != 0 ? std::optional(state_.interrupted_at.load()) : std::nullopt;
}

}  // namespace paceline
