// PBS, LSF, Kubernetes, Ray and the kernel, where they end a job.

#include "importers/endings/rules.h"

namespace paceline {
namespace {

using enum EventKind;

void ReadExit(const Line& line, const Match& match) { EmitCommandExit(line, match.Int(1)); }

constexpr EndingRule kRules[] = {
    {"pbs", "PBS: job killed: (?:walltime|cput)", "", EmitKind<kTimeLimit>},
    {"pbs", "PBS: job killed: v?mem", "", EmitKind<kHostOutOfMemory>},
    {"lsf", "^TERM_RUNLIMIT", "", EmitKind<kTimeLimit>},
    {"lsf", "^TERM_MEMLIMIT", "", EmitKind<kHostOutOfMemory>},
    {"lsf", "^TERM_PREEMPT", "", EmitKind<kPreempted>},
    {"lsf", "^TERM_(?:FORCE_)?(?:OWNER|ADMIN)", "", EmitKind<kCancelled>},
    {"lsf", R"(^Exited with exit code (\d+)\.$)", "", ReadExit},
    {"kubernetes", "Reason: +OOMKilled", "", EmitKind<kHostOutOfMemory>},
    {"kubernetes", R"(^command terminated with exit code (\d+))", "", ReadExit},
    {"ray", "Task was killed due to the node running low on memory", "", EmitKind<kHostOutOfMemory>},
    {"kernel", R"([Oo]ut of memory: Kill(?:ed)? process \d+ \((?:python|pt_|torchrun))", "",
     EmitKind<kHostOutOfMemory>},
};

}  // namespace

std::span<const EndingRule> OtherSchedulerRules() { return kRules; }

}  // namespace paceline
