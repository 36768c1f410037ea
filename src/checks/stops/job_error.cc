#include <csignal>

#include "analysis/describe.h"
#include "analysis/network.h"
#include "base/signal_names.h"
#include "base/text.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "job-error",
    .kind = FindingKind::kStops,
    .title = "A rank failed with an error of its own",
    .detects =
        "The first failure is a rank's own exception, crash or exit. The report gives its class, message and rank, and "
        "the innermost frame of your code.",
    .why =
        "When one rank ends, its peers lose their connections and the launcher ends the rest. Their errors fill the "
        "end of the log and hide the first.",
    .fix = "Fix the first error, and ignore those that follow it.",
    .not_when =
        "The exception was caught and training went on, it follows a peer's death or a signal, or another finding "
        "names it more exactly, as cuda-fault does for GPU memory.",
};

bool IsEveryRank(const Failure& failure, const RunAnalysis& run) {
  return run.world_size > 1 && std::ssize(failure.ranks) >= *run.world_size;
}

std::string Subject(const Failure& failure, const RunAnalysis& run) {
  if (IsEveryRank(failure, run)) return "every rank";
  if (run.world_size == 1) return "it";
  if (!failure.ranks.empty()) return DescribeRanks(failure.ranks);
  return run.world_size > 1 ? "a rank" : "a process";
}

std::string Sentence(std::string_view text) {
  return std::string(text) + (text.ends_with('.') || text.ends_with('?') || text.ends_with('!') ? "" : ".");
}

Advice AdviceOnException(const Failure& failure, const RunAnalysis& run) {
  if (failure.type.empty()) return {"Correct the command line."};
  if (IsOneOf(failure.type, {"ModuleNotFoundError", "ImportError"}))
    return {"Check that the job's Python has that package, in a version that fits, on every host."};
  if (failure.type == "FileNotFoundError" && run.SpansHosts() && !IsEveryRank(failure, run))
    return {
        "Check that this file is on every host. A file that rank 0 writes reaches the others only on a shared disk."};
  if (ContainsAny(failure.message, {"No space left on device", "Disk quota exceeded"}))
    return {"Free some space, or write to another disk:", {"df -h"}};
  return {failure.frame.empty() ? "Fix that error. The lines around it show where it was raised."
                                : "Fix that error, starting from that line."};
}

void DescribeException(const Failure& failure, const RunAnalysis& run, FindingBuilder& finding) {
  std::vector<std::string> sentences = {Sentence(failure.type.empty() || failure.message.empty()
                                                     ? failure.type + failure.message
                                                     : failure.type + ": " + failure.message)};
  if (!failure.frame.empty())
    sentences.push_back(fmt::format("The innermost frame of your code is {}.", failure.frame));
  if (!failure.cause.empty()) sentences.push_back(Sentence("Its chain begins with " + failure.cause));
  if (failure.exit_status > 0)
    sentences.push_back(
        fmt::format("The {} ended with status {}.", run.outcome.restart ? "attempt" : "job", *failure.exit_status));
  if (!failure.is_certain)
    sentences.emplace_back("Other output lies between this error and the exit, so it may not be the reason.");
  Advice advice = AdviceOnException(failure, run);
  finding.Because(Join(sentences, " ")).Fix(std::move(advice.text), std::move(advice.commands));
}

void DescribeCrash(const RunAnalysis& run, const Failure& failure, FindingBuilder& finding) {
  finding.Because(fmt::format(
      "It died of {}{}, in native code, so Python raised no exception.{}{}", SignalName(failure.signal),
      failure.host.empty() ? "" : " on " + failure.host,
      failure.frame.empty() ? "" : " The innermost frame of your code is " + failure.frame + ".",
      failure.signal == SIGABRT && !UsesNoNccl(run) ? " NCCL also aborts a rank whose collective timed out." : ""));
  if (failure.frame.empty()) {
    finding.Fix("Read that process's last lines. With this set, Python prints its stack when it crashes:",
                {"export PYTHONFAULTHANDLER=1"});
  } else {
    finding.Fix("Look at the library that this line calls, and check that it was built for this version of torch.");
  }
}

std::string WhatHappened(const Failure& failure) {
  if (failure.kind == FailureKind::kCrash) return "crashed with " + SignalName(failure.signal);
  if (failure.kind == FailureKind::kExit)
    return failure.exit_status ? fmt::format("exited with status {}", *failure.exit_status) : "exited with an error";
  return failure.type.empty() ? "got a bad command line" : "raised " + failure.type;
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const Outcome& outcome = run.outcome;
  if (!outcome.first_failure || !outcome.first_failure->IsOwn()) {
    if (outcome.ignored_exception && !outcome.EndedEarly())
      out.AddHarmless(&run, "This exception was caught or ignored, and did not end the job.")
          .Cite(outcome.ignored_exception);
    return;
  }
  const Failure& failure = *outcome.first_failure;
  const std::string job = outcome.restart ? fmt::format("Attempt {}", *outcome.attempt) : "The job";
  FindingBuilder finding =
      out.Add(&run, failure.is_certain || (failure.kind == FailureKind::kExit && run.world_size == 1),
              fmt::format("{} failed{} because {} {}.", job, outcome.completed_training ? " after training," : "",
                          Subject(failure, run), WhatHappened(failure)));
  if (failure.left_peers) finding.Formerly("stuck-rank");
  for (const Source& source : failure.evidence) finding.Cite(source);
  if (!IsEveryRank(failure, run)) {
    finding.Blame(failure.ranks);
  }
  if (failure.kind == FailureKind::kException) return DescribeException(failure, run, finding);
  if (failure.kind == FailureKind::kCrash) return DescribeCrash(run, failure, finding);
  finding.Because("The input holds no error that explains this exit.")
      .Fix("Read that process's own standard error. Under torchrun, --local-ranks-filter and --redirects can hide it.");
}

}  // namespace

Check JobErrorCheck() {
  return {.explanation = kExplanation,
          .explains = {"stuck-rank", "rendezvous-unreachable", "world-size-mismatch", "firewall-blocked", "p2p-broken",
                       "loopback-hostname"},
          .check_run = CheckRun};
}

}  // namespace paceline
