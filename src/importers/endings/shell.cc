// A shell's notice that a command died of a signal.

#include "base/signal_names.h"
#include "base/text.h"
#include "importers/endings/rules.h"

namespace paceline {
namespace {

// Scripts also end helpers of their own, such as a loop around nvidia-smi.
void ReadNotice(const Line& line, const Match& match) {
  const std::string_view command = match[2];
  const bool may_train = command.empty() || StartsWithAny(command, {"$", "\"$"}) ||
                         ContainsAny(command, {"python", "PYTHON", "torchrun", "deepspeed", "accelerate", "srun",
                                               "mpirun", "mpiexec", ".py", "train", "singularity", "apptainer"});
  if (may_train) EmitCommandExit(line, -SignalNumber(match[1]));
}

// The notice follows bash's `line 7: 4100 `, a job's `[1]+ `, a progress bar, or nothing.
constexpr EndingRule kRules[] = {
    {"shell", "Killed|Terminated|Hangup|Aborted|Segmentation fault|Bus error|Illegal instruction|Floating point exc",
     R"((?:line \d+: +\d+ |^\[\d+\][+-]? +(?:\d+ )?|^|(?:it|/s)[^\]]*\] ?))"
     R"((Killed|Terminated|Hangup|Aborted|Segmentation fault|Bus error|Illegal instruction|Floating point exception))"
     R"((?:$| +\(core dumped\) *|  +)(.*))",
     ReadNotice},
};

}  // namespace

std::span<const EndingRule> ShellRules() { return kRules; }

}  // namespace paceline
