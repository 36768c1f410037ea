// How a Python process dies without a traceback: a fatal signal, or an error in its command line.

#include "base/signal_names.h"
#include "importers/endings/exception.h"
#include "importers/endings/rules.h"

namespace paceline {
namespace {

// From the handlers that UCX and Open MPI install.
void ReadCaughtSignal(const Line& line, const Match& match) {
  if (IsCrashSignal(match.Int(1))) line.Emit(Event{.kind = EventKind::kCrashed, .number = match.Int(1)});
}

void ReadUsageError(const Line& line, const Match& match) {
  EmitException(line, {.message = match.Text(1)}, {.unwinding = Unwinding::kToTheTop, .first_line = line.origin.line});
}

constexpr EndingRule kRules[] = {
    {"python", R"((?:Caught signal |\] Signal: [A-Za-z ]+\()(\d+))", "", ReadCaughtSignal},
    {"python", ": error: (?:unrecognized arguments|argument |the following arguments|ambiguous option)",
     R"(^(?:\S+\.py|torchrun|deepspeed|accelerate.*|[\w-]*train[\w-]*): error: (.+))", ReadUsageError},
    {"python", ": (?:can't open file|No module named|Error while finding module)", R"(^\S*python[\d.]*: (.+))",
     ReadUsageError},
    {"python", "│ (?:Unrecognized|Required) options", R"(│ (\w+ options.*?)\s*│)", ReadUsageError},  // tyro's.
    {"slurm", R"(error: execve\(\): (.+))", "", ReadUsageError},
};

}  // namespace

std::span<const EndingRule> InterpreterRules() { return kRules; }

}  // namespace paceline
