// DeepSpeed's launcher, and the pdsh that starts it on each host.

#include "base/signal_names.h"
#include "importers/endings/rules.h"
#include "importers/text/timestamp.h"

namespace paceline {
namespace {

// The command that it prints is the last that it started, so its --local_rank does not name the rank that failed.
void ReadFailure(const Line& line, const Match& match) {
  constexpr size_t kLongestQuoteBytes = 200;
  const Line quoted = line.text.size() > kLongestQuoteBytes ? line.Quoting(match[0]) : line;
  quoted.Emit(Event{.kind = EventKind::kRankExited, .number = match.Int(1), .time_seconds = FindTimeOfYear(line.text)});
  quoted.Emit(EventKind::kLauncherGaveUp);
}

void ReadSignal(const Line& line, const Match& match) {
  line.Emit(Event{.kind = EventKind::kSignalled, .number = SignalNumber(match[1])});
}

void ReadSshExit(const Line& line, const Match& match) { EmitCommandExit(line, match.Int(1)); }

constexpr EndingRule kRules[] = {
    {"deepspeed", R"(exits with return code = (-?\d+))", "", ReadFailure},
    {"deepspeed", R"(Main process received (SIG\w+), exiting)", "", ReadSignal},
    {"deepspeed", R"(Process \d+ exits successfully)", "", EmitKind<EventKind::kExitedWell>},
    {"pdsh", R"(ssh exited with exit code (\d+))", "", ReadSshExit},
};

}  // namespace

std::span<const EndingRule> DeepSpeedRules() { return kRules; }

}  // namespace paceline
