// What slurmstepd and srun print when a job or one of its tasks ends.

#include "base/signal_names.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/endings/rules.h"
#include "importers/text/timestamp.h"

namespace paceline {
namespace {

using enum EventKind;

// Slurm's own lines are about the job, whichever task's label they carry.
Line ForJob(Line line) {
  line.origin.scope = {};
  return line;
}

void ReadCancellation(const Line& line, const Match& match) {
  const std::string_view reason = match[3];
  Event event{.kind = match[1] == "JOB" ? kCancelled : kStepCancelled, .time_seconds = FindTimeOfYear(match[2])};
  if (Contains(reason, "TIME LIMIT")) event.kind = kTimeLimit;
  if (ContainsAny(reason, {"PREEMPTION", "REQUEUE"})) event.kind = kPreempted;
  if (Contains(reason, "REQUEUE")) event.detail = "requeued";
  if (Contains(reason, "NODE FAILURE")) event.kind = kNodeFailed;
  if (Contains(reason, "TASK FAILURE")) event.kind = kLauncherGaveUp;
  ForJob(line).Emit(event);
}

void ReadTaskEnd(const Line& line, const Match& match) {
  Line located = ForJob(line);
  located.origin.scope.host = match[1];
  const std::string_view how = match[3];
  if (how.starts_with("Out Of Memory")) return located.Emit(kHostOutOfMemory);
  if (how.starts_with("Exited with exit code "))
    return EmitCommandExit(located, ParseInt(After(how, "code ")).value_or(1));
  // srun lists together the tasks that ended alike, and only a task that died alone is worth naming.
  located.origin.scope.task = ParseInt(match[2]).value_or(-1);
  EmitCommandExit(located, -SignalNumber(how));
}

// "At some point" is a high-water mark, which the page cache reaches too. Slurm prints it however the step ended.
void ReadMemoryLimit(const Line& line, const Match& /*match*/) {
  Event event{kHostOutOfMemory};
  if (Contains(line.text, "at some point")) event.hint = Hint::kAtSomePoint;
  ForJob(line).Emit(event);
}

template <EventKind kKind>
void EmitForJob(const Line& line, const Match& /*match*/) {
  ForJob(line).Emit(kKind);
}

constexpr EndingRule kRules[] = {
    {"slurm", " CANCELLED AT ", R"(\*\*\* (JOB|STEP) .*CANCELLED AT (\S+)(.*))", ReadCancellation},
    {"slurm", "srun: error: ", R"(srun: error: (\S+): tasks? ([\d,-]+): (.+))", ReadTaskEnd},
    {"slurm", R"(Detected \d+ oom[-_]kill event|[Ee]xceeded (?:job|step) memory limit|exceeded memory limit \()", "",
     ReadMemoryLimit},
    {"slurm", R"(srun: error: Node failure on |UNCORRECTABLE MEMORY ERROR AT )", "", EmitForJob<kNodeFailed>},
    {"slurm", R"(has exceeded its time limit and its allocation)", "", EmitForJob<kTimeLimit>},
};

}  // namespace

std::span<const EndingRule> SlurmRules() { return kRules; }

}  // namespace paceline
