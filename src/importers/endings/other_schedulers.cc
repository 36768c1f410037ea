// PBS, LSF, Kubernetes, Ray and the kernel, where they end a job.

#include "importers/endings/rules.h"

namespace paceline {
namespace {

using enum EventKind;

void ReadExit(const Line& line, const Match& match) { EmitCommandExit(line, match.Int(1)); }

void ReadBkill(const Line& line, const Match& match) {
  line.Emit(Event{.kind = kCancelled, .detail = match[1] == "OWNER" ? "by its owner" : "by an administrator"});
}

constexpr EndingRule kRules[] = {
    {"pbs", "PBS: job killed: (?:walltime|cput)|job exceeded wallclock limit", "", EmitKind<kTimeLimit>},
    {"pbs", "PBS: job killed: v?mem", "", EmitKind<kHostOutOfMemory>},
    {"lsf", "^TERM_(?:RUN|CPU)LIMIT", "", EmitKind<kTimeLimit>},
    {"lsf", "^TERM_MEMLIMIT", "", EmitKind<kHostOutOfMemory>},
    {"lsf", "^TERM_PREEMPT", "", EmitKind<kPreempted>},
    {"lsf", "^TERM_(?:FORCE_)?(OWNER|ADMIN)", "", ReadBkill},
    {"lsf", R"(^Exited with exit code (\d+)\.$)", "", ReadExit},
    // This is the status of the script's last command.
    {"lsf", R"(^Successfully completed\.$)", "", EmitKind<kSaysDone>},
    {"kubernetes", "Reason: +OOMKilled", "", EmitKind<kHostOutOfMemory>},
    {"kubernetes", R"(^command terminated with exit code (\d+))", "", ReadExit},
    {"ray", "Task was killed due to the node running low on memory", "", EmitKind<kHostOutOfMemory>},
    {"ray", R"(^Job 'raysubmit_\w+' succeeded)", "", EmitKind<kSaysDone>},
    {"kernel", R"([Oo]ut of memory: Kill(?:ed)? process \d+ \((?:python|pt_|torchrun))", "",
     EmitKind<kHostOutOfMemory>},
};

}  // namespace

std::span<const EndingRule> OtherSchedulerRules() { return kRules; }

}  // namespace paceline
