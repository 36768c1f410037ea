#include "base/signal_names.h"

#include <algorithm>
#include <csignal>

namespace paceline {
namespace {

struct Signal {
  int number;
  std::string_view name;
  std::string_view description;
  bool is_crash = false;
};

constexpr Signal kSignals[] = {
    {SIGHUP, "SIGHUP", "Hangup"},
    {SIGINT, "SIGINT", "Interrupt"},
    {SIGQUIT, "SIGQUIT", "Quit"},
    {SIGILL, "SIGILL", "Illegal instruction", true},
    {SIGTRAP, "SIGTRAP", "Trace/breakpoint trap", true},
    {SIGABRT, "SIGABRT", "Aborted", true},
    {SIGBUS, "SIGBUS", "Bus error", true},
    {SIGFPE, "SIGFPE", "Floating point exception", true},
    {SIGKILL, "SIGKILL", "Killed"},
    {SIGUSR1, "SIGUSR1", "User defined signal 1"},
    {SIGSEGV, "SIGSEGV", "Segmentation fault", true},
    {SIGUSR2, "SIGUSR2", "User defined signal 2"},
    {SIGPIPE, "SIGPIPE", "Broken pipe"},
    {SIGALRM, "SIGALRM", "Alarm clock"},
    {SIGTERM, "SIGTERM", "Terminated"},
    {SIGXCPU, "SIGXCPU", "CPU time limit exceeded"},
};

}  // namespace

std::string SignalName(int number) {
  const Signal* signal = std::ranges::find(kSignals, number, &Signal::number);
  return signal == std::end(kSignals) ? "signal " + std::to_string(number) : std::string(signal->name);
}

int SignalNumber(std::string_view name) {
  const Signal* signal = std::ranges::find_if(kSignals, [&](const Signal& known) {
    return name.starts_with(known.name) || name.starts_with(known.description);
  });
  return signal == std::end(kSignals) ? 0 : signal->number;
}

bool IsCrashSignal(int number) {
  const Signal* signal = std::ranges::find(kSignals, number, &Signal::number);
  return signal != std::end(kSignals) && signal->is_crash;
}

}  // namespace paceline
