#include "diagnosis/ending.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/describe.h"
#include "analysis/network.h"
#include "base/signal_names.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/later_jobs.h"

namespace paceline {
namespace {

bool AsksForTiming(const NextStep& step) {
  return std::ranges::any_of(step.advice.commands,
                             [](const std::string& command) { return Contains(command, "--steps"); });
}

void AskForFirstError(const RunAnalysis& run, Report& report) {
  const bool logs_nccl =
      !run.facts.Of<Transport>().empty() || IsOneOf(run.facts.Value("NCCL_DEBUG"), {"INFO", "TRACE"});
  const bool is_of_store = StartsWithAny(run.outcome.first_failure->type, {"Rendezvous", "DistStore", "DistNetwork"});
  const bool uses_nccl = !is_of_store && !UsesNoNccl(run);
  report.next_steps.push_back(
      {"What went wrong first?",
       logs_nccl || !uses_nccl
           ? Advice{"Give the whole output of every host, with its standard error."}
           : Advice{"Run again with this set, and give the whole output of every host:", {"export NCCL_DEBUG=INFO"}}});
}

// For a failure that no finding explains.
void TellFailure(const RunAnalysis& run, const Failure& failure, Report& report) {
  const std::string where = failure.ranks.empty() ? "" : " on " + DescribeRanks(failure.ranks);
  if (failure.kind == FailureKind::kHeartbeat) {
    report.headline = fmt::format(
        "The job hung: NCCL's heartbeat monitor found the watchdog blocked{}. These lines do not show what blocked it.",
        where);
    report.next_steps.push_back({"What holds the GPU or the GIL?",
                                 {"When it hangs again, take every rank's stack, with its native frames:",
                                  {"py-spy dump --native --pid PID"}}});
  } else if (failure.kind == FailureKind::kHang) {
    report.headline =
        fmt::format("The job hung until a collective timed out{}. Nothing here shows a rank to blame.", where);
    if (report.next_steps.empty()) AskForFirstError(run, report);
  } else if (failure.IsFromOutside()) {
    report.headline = fmt::format("The job was interrupted with {}. Nothing here points to a fault before that.",
                                  SignalName(failure.signal));
  } else {
    report.headline = failure.type.empty() ? "The job failed, but these lines show only the consequences."
                                           : fmt::format("The job failed with {}{}, but nothing here shows why: {}",
                                                         failure.type, where, failure.message);
    AskForFirstError(run, report);
  }
}

// A job that hung until its time limit needs no more time, and one that failed no more measuring.
void DropLesserFindings(bool all_failed, std::vector<Finding>& findings) {
  if (findings.empty()) return;
  const Finding top = findings[0];
  const bool is_stopped = top.kind == FindingKind::kStops && top.confidence != Confidence::kHarmless;
  std::erase_if(findings, [&](const Finding& finding) {
    if (!is_stopped || finding.confidence == Confidence::kHarmless || finding.id == top.id) return false;
    return finding.id == "killed" ? finding.runs == top.runs && finding.ranks.empty()
                                  : all_failed && finding.kind == FindingKind::kSymptom;
  });
}

void NotePause(const Study& study, Report& report) {
  for (const RunAnalysis& run : study.runs) {
    if (!run.outcome.seconds_without_step || run.pause || report.verdict != Verdict::kHealthy) continue;
    report.verdict = Verdict::kUndecided;
    report.headline = fmt::format("The job has made no step for at least {}. It may be evaluating, saving or hanging.",
                                  FormatSeconds(*run.outcome.seconds_without_step));
    report.next_steps.push_back({"Does it hang?", {kWatchAdvice, {kWatchCommand}}});
  }
}

void NoteRestarts(const Study& study, Report& report) {
  for (const RunAnalysis& run : study.runs) {
    const Outcome& outcome = run.outcome;
    if (!outcome.attempt || outcome.restart) continue;
    const std::string sentence = fmt::format("torchrun restarted the job {}",
                                             *outcome.attempt == 2 ? "once" : Plural(*outcome.attempt - 1, "time"));
    report.decisions.push_back(
        fmt::format("{}, and {} is attempt {}. The attempts are not compared.", sentence, run.name, *outcome.attempt));
    if (Contains(report.headline, sentence)) continue;
    report.headline +=
        fmt::format(" {}{}.", sentence, outcome.ending == Ending::kFinished ? ", and the last attempt finished" : "");
  }
}

}  // namespace

void TellEnding(const Study& study, Report& report) {
  const std::vector<bool> superseded = FindSupersededRuns(study);
  const auto ended = std::ranges::find_if(
      study.runs, [&](const RunAnalysis& run) { return run.outcome.first_failure && !superseded[study.IndexOf(run)]; });
  if (ended != study.runs.end()) {
    const Failure& failure = *ended->outcome.first_failure;
    const bool all_failed = std::ranges::all_of(study.runs, [](const RunAnalysis& run) {
      return run.outcome.first_failure && !run.outcome.first_failure->IsFromOutside();
    });
    if (all_failed) std::erase_if(report.next_steps, AsksForTiming);
    DropLesserFindings(all_failed, report.findings);
    const Finding* top = report.findings.empty() || report.findings[0].confidence == Confidence::kHarmless
                             ? nullptr
                             : report.findings.data();
    const bool has_own_headline = report.stalled_seconds || !ended->facts.Of<SharedFlightRecord>().empty();
    if (report.verdict == Verdict::kHealthy) report.verdict = Verdict::kUndecided;
    if (top == nullptr && !has_own_headline) {
      TellFailure(*ended, failure, report);
    } else if (top != nullptr && top->kind != FindingKind::kStops && all_failed && !has_own_headline) {
      const std::string slowed = report.headline;
      TellFailure(*ended, failure, report);
      report.headline += " Until then: " + slowed;
    }
    if (report.verdict == Verdict::kUndecided && report.next_steps.empty())
      report.next_steps.push_back({"Was it hanging when it ended?", {kWatchAdvice, {kWatchCommand}}});
  }
  NotePause(study, report);
  NoteRestarts(study, report);
  NoteLaterJobs(study, report);
}

}  // namespace paceline
