#include <csignal>

#include "analysis/describe.h"
#include "base/signal_names.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "killed",
    .kind = FindingKind::kStops,
    .title = "The job was ended from outside",
    .detects =
        "A time limit, a cancellation, preemption, a failed node, the kernel's OOM killer, or SIGHUP, SIGTERM or "
        "SIGKILL came before any error of the job's own.",
    .why = "The launcher and the ranks print tracebacks as they are ended, and those look like errors of the script.",
    .fix =
        "Ask for more time or memory, or save checkpoints and resume. Start a long job under tmux, setsid or a "
        "scheduler.",
    .not_when = "The launcher or the scheduler sent the signal because a rank had failed, or you pressed Ctrl-C.",
};

struct Account {
  std::string event;  // Follows "The job".
  std::string summary;
  Advice fix;
};

constexpr const char* kKernelLogCommand = "sudo dmesg -T | grep -i 'killed process'";

// `rank 3 on gpu-a`; empty if the whole job was hit.
std::string Victim(const Failure& failure) {
  if (failure.ranks.empty()) return failure.process;
  const std::string ranks =
      DescribeRanks(failure.ranks) + (failure.host.empty() || failure.ranks.size() > 1 ? "" : " on " + failure.host);
  return failure.process.empty() ? ranks : failure.process + " of " + ranks;
}

Account AccountOfSignal(const Failure& failure) {
  const std::string name = SignalName(failure.signal);
  const std::string victim = Victim(failure);
  const std::string event =
      victim.empty() ? "was killed with " + name : fmt::format("stopped because {} received {}", victim, name);
  if (failure.signal == SIGKILL) {
    return {event,
            "SIGKILL most often comes from the kernel, when the host runs out of memory. `kill -9` and schedulers send "
            "it too.",
            {"See whether the kernel sent it. If so, use fewer loader workers or hold less data in memory:",
             {kKernelLogCommand}}};
  }
  if (failure.signal == SIGHUP) {
    return {
        event,
        "SIGHUP is sent when a terminal or an SSH session closes. torchrun obeys it even under nohup.",
        {"Start the job under tmux or a scheduler, or in a session of its own:", {"setsid COMMAND >train.log 2>&1 &"}}};
  }
  return {
      event,
      "The signal came from outside, before any error: from a person, `timeout`, a container runtime or a scheduler.",
      {"Find out what sent it. Save checkpoints, so that the job can resume."}};
}

Account AccountOf(const Failure& failure) {
  const std::string victim = Victim(failure);
  switch (failure.kind) {
    case FailureKind::kTimeLimit:
      return {"was killed at its time limit",
              "The scheduler ended it when its time ran out. Any errors after that follow from it.",
              {"Ask for more time, or save checkpoints and resume from the last."}};
    case FailureKind::kHostMemory:
      return {"was killed because a host ran out of memory",
              fmt::format("The OOM killer ended {}. This is the host's memory, not the GPU's.",
                          victim.empty() ? "one of its processes" : victim),
              {"Ask for more memory, use fewer loader workers, or hold less data in memory."}};
    case FailureKind::kPreemption:
      return {failure.message.empty() ? "was preempted" : "was stopped and " + failure.message,
              "The scheduler took its nodes back. Any errors after that follow from it.",
              {"Save checkpoints and resume from the last, or use a queue that is not preempted."}};
    case FailureKind::kNodeFailure:
      return {"was killed because a node failed",
              "The scheduler lost one of its nodes. Any errors on the others follow from that.",
              {"Submit it again without that node, and tell the cluster's administrators."}};
    case FailureKind::kCancellation:
      // Only LSF says who it was.
      if (!failure.message.empty())
        return {"was cancelled " + failure.message,
                "LSF ended it on request, before any error of its own.",
                {"If you did not expect that, LSF's history shows who did it and when:", {"bhist -l JOB_ID"}}};
      return {
          "was cancelled",
          "The scheduler ended it on request, before any error of its own.",
          {"If you did not cancel it, Slurm's accounting shows who did:", {"sacct -j JOB_ID -o JobID,State%30,End"}}};
    default: return AccountOfSignal(failure);
  }
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const Outcome& outcome = run.outcome;
  if (!outcome.first_failure || !outcome.first_failure->IsFromOutside()) return;
  const Failure& failure = *outcome.first_failure;
  // Whoever pressed Ctrl-C knows why the job ended, and wants to know why it hung or was slow.
  if (failure.kind == FailureKind::kSignal && failure.signal == SIGINT) {
    out.AddHarmless(&run, "The job was interrupted with Ctrl-C or SIGINT, which is no error of the script.")
        .Cite(failure.evidence[0]);
    return;
  }
  Account account = AccountOf(failure);
  if (outcome.completed_training) account.summary += " Training was already complete.";
  const std::string job = outcome.restart ? fmt::format("Attempt {}", *outcome.attempt) : "The job";
  FindingBuilder finding = out.Add(&run, true, fmt::format("{} {}.", job, account.event));
  finding.Because(std::move(account.summary)).Fix(std::move(account.fix.text), std::move(account.fix.commands));
  if (failure.left_peers) finding.Formerly("stuck-rank");
  for (const Source& source : failure.evidence) finding.Cite(source);
  if (failure.kind == FailureKind::kTimeLimit) finding.Cite(run.timing_source);
  finding.Blame(failure.ranks);
}

}  // namespace

Check KilledCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
