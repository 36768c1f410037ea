#include <algorithm>
#include <csignal>

#include "analysis/hang/group_root.h"
#include "analysis/network.h"
#include "analysis/over_time/rank_histories.h"
#include "base/text.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "stuck-rank",
    .kind = FindingKind::kStops,
    .title = "Some ranks never reach the collective",
    .detects =
        "Ranks time out in a collective that others have not entered. In Flight Recorder dumps, the waits are followed "
        "across groups to the ranks that wait for "
        "nobody. The watchdog of `paceline run` does the same while the job hangs. Before its timeout, a recording "
        "names a suspect once no step has ended for 8 s and ten usual steps.",
    .why =
        "A collective ends only when every rank has called it. The ranks that report the timeout are the healthy ones; "
        "the culprit is busy, frozen or dead, and says nothing.",
    .fix =
        "Find what that rank is doing with py-spy, or why it died. If it is rightly busy, as when rank 0 alone "
        "evaluates, raise the group's timeout.",
    .not_when =
        "The silent rank is itself waiting in another group, or its log is not in the input. Where the input says why "
        "a rank died, job-error or killed takes this finding's place.",
};

constexpr size_t kMostCulpritsTold = 3;

void AdviseToLook(FindingBuilder& finding) {
  finding.Fix(
      "Read the end of that rank's own log. While it hangs, this shows where it stands. If it is rightly busy, raise "
      "the timeout of init_process_group.",
      {"py-spy dump --pid PID_OF_THAT_RANK"});
}

bool CheckBarrier(const RunAnalysis& run, Findings& out) {
  const auto* barrier = run.facts.Find(EventKind::kRanksMissedBarrier);
  if (barrier == nullptr) return false;
  std::vector<int> ranks;
  for (const std::string_view rank : Split(barrier->value.subject, ",")) ranks.push_back(ParseInt(rank).value_or(-1));
  FindingBuilder finding =
      out.Add(&run, true, fmt::format("The job hangs because the others wait for {}.", DescribeRanks(ranks)));
  finding.Blame(ranks);
  AdviseToLook(finding.Because("The rank that timed out names the one that it waited for.").Cite(barrier));
  return true;
}

bool CheckGroupRoots(const RunAnalysis& run, Findings& out) {
  const std::vector<const Fact<Event>*> reports = run.facts.All({EventKind::kGroupRootMissing});
  if (reports.empty()) return false;
  const MissingRoots roots = FindMissingRoots(run);
  // A lost connection is to the store, which lives beside rank 0 whatever the group.
  const bool has_lost_store = ContainsAny(Lower(reports[0]->value.detail), {"connection", "recv", "broken pipe"});
  if (has_lost_store && roots.ranks != std::vector{0}) return false;
  FindingBuilder finding =
      out.Add(&run, roots.is_certain && !roots.ranks.empty(),
              fmt::format("The job hangs because the others wait for {}.",
                          roots.ranks.empty() ? "the first rank of their group" : DescribeRanks(roots.ranks)));
  finding.Blame(roots.ranks);
  finding.Because(fmt::format(
      "It never reached the group's first collective, in which it hands out NCCL's id.{}",
      roots.ranks == std::vector{0} ? "" : " The numbers in the message count within the group, not the job."));
  AdviseToLook(finding.Cite(reports.front()).Cite(reports.back()));
  return true;
}

bool CheckStacks(const RunAnalysis& run, Findings& out) {
  const std::vector<const Fact<Event>*> waiting = run.facts.All({EventKind::kStandsInCollective});
  const std::vector<const Fact<Event>*> elsewhere = run.facts.All({EventKind::kStandsElsewhere});
  if (elsewhere.empty() || elsewhere.size() > waiting.size()) return false;
  // One dump is a moment, in which a healthy rank may be anywhere.
  FindingBuilder finding = out.Add(
      &run, false, fmt::format("The job hangs because the others wait for process {}.", elsewhere[0]->scope.pid));
  for (const auto* stack : elsewhere) finding.Blame(stack->scope.rank).Cite(stack);
  finding
      .Because(fmt::format("{} of {} processes wait in a collective, and the rest are elsewhere.", waiting.size(),
                           waiting.size() + elsewhere.size()))
      .Cite(waiting[0])
      .Fix("Dump it once more. If its stack is the same, that shows what holds it up:",
           {fmt::format("py-spy dump --locals --pid {}", elsewhere[0]->scope.pid)});
  return true;
}

void Advise(const Hang& hang, const RankState* culprit, FindingBuilder& finding) {
  if (culprit == nullptr && hang.is_live) {
    finding.Fix(
        "Read the output on its host, where it must run under `paceline run` too. If it never started, this finds out "
        "why:",
        {kProbeCommand});
  } else if (culprit == nullptr || culprit->life == Life::kUnknown) {
    AdviseToLook(finding);
  } else if (culprit->life == Life::kStopped) {
    finding.Fix(fmt::format("Let it go on. On {}:", culprit->host), {fmt::format("kill -CONT {}", culprit->pid)});
  } else if (IsInDebugger(*culprit)) {
    finding.Fix("Leave the debugger, or take the breakpoint out. torch.distributed.breakpoint() is made for ranks.");
  } else if (WaitsForLoader(*culprit)) {
    finding.Fix(
        "One of its workers gives no batch. Run with num_workers=0, and this report shows the dataset's own line.");
  } else if (culprit->signal == SIGKILL) {
    finding.Fix(
        fmt::format("That is most often the kernel's answer to running out of host memory. On {}:", culprit->host),
        {"sudo dmesg -T | grep -i 'killed process'"});
  } else if (culprit->life == Life::kEnded) {
    finding.Fix(
        "Read the end of that rank's own output. If it simply ran out of batches, give every rank the same number.");
  } else {
    finding.Fix(
        "See what it does at that line. If it is rightly busy for this long, raise --stall-timeout, and the timeout of "
        "init_process_group.");
  }
}

std::string DescribeWaits(const Hang& hang, const std::vector<int>& culprits) {
  const std::optional<RankCall>& wait = hang.nearest_wait;
  if (wait && wait->call && wait->call->state == CallState::kRaised && hang.has_backend_names &&
      hang.ranks.contains(culprits[0])) {
    return fmt::format("Rank {} had not called {} when rank {} timed out.", culprits[0],
                       hang.Describe(wait->rank, *wait->call), wait->rank);
  }
  std::vector<std::string> sentences;
  if (hang.is_live)
    sentences.push_back(fmt::format("No rank has made progress for {}.", FormatSeconds(*hang.idle_seconds)));
  for (size_t i = 0; i < culprits.size() && sentences.size() <= kMostCulpritsTold; ++i) {
    const auto own = hang.ranks.find(culprits[i]);
    const bool has_host = own != hang.ranks.end() && !own->second.host.empty();
    sentences.push_back(fmt::format("Rank {}{} {}.", culprits[i], has_host ? " on " + own->second.host : "",
                                    hang.AccountOf(culprits[i])));
    if (own == hang.ranks.end() && i == 0 && !hang.why_unheard.empty()) sentences.push_back(hang.why_unheard);
  }
  if (wait) sentences.push_back(fmt::format("Rank {} {}.", wait->rank, hang.AccountOf(wait->rank)));
  return Join(sentences, " ");
}

void ReportCulprits(const RunAnalysis& run, const Hang& hang, Findings& out) {
  const std::vector<int> culprits(hang.culprits.begin(), hang.culprits.end());
  const RankState* first = hang.ranks.contains(culprits[0]) ? &hang.ranks.at(culprits[0]) : nullptr;
  const bool has_ended = first != nullptr && first->life == Life::kEnded;
  const bool has_died = has_ended && (hang.is_live || (!hang.was_interrupted && first->signal != SIGTERM));
  const bool is_over = hang.idle_seconds && !hang.is_live;
  FindingBuilder finding = out.Add(
      &run, hang.is_certain,
      has_died
          ? fmt::format("The job {} because {} ended first.", is_over ? "stopped" : "hangs", DescribeRanks(culprits))
          : fmt::format("The job {} for {}.",
                        is_over ? "hung because the others waited" : "hangs because the others wait",
                        DescribeRanks(culprits)));
  for (size_t i = 0; i < culprits.size(); ++i) {
    const int rank = culprits[i];
    finding.Blame(rank);
    if (i >= kMostCulpritsTold || !hang.ranks.contains(rank)) continue;
    finding.Cite(
        hang.SourceOf({rank, hang.stalled.contains(rank) ? std::optional(hang.stalled.at(rank)) : std::nullopt}));
  }
  if (hang.nearest_wait) finding.Cite(hang.SourceOf(*hang.nearest_wait));
  finding.Because(DescribeWaits(hang, culprits));
  if (has_ended && !has_died) {
    finding.Fix(kWatchAdvice, {kWatchCommand});
  } else {
    Advise(hang, first, finding);
  }
}

void AskAbout(const Hang& hang, Findings& out) {
  if (hang.has_launchers && hang.ranks.empty()) {
    out.Ask("Why does the rendezvous not complete?",
            "Stop the job, and run this on each host, with the launcher's own flags:", {kProbeCommand});
  } else if (hang.is_live && hang.waits.size() <= 1) {
    out.Ask("Is this a hang? No rank waits for another.",
            "If the stacks show work that rightly takes this long, raise --stall-timeout.", {});
  } else if (hang.is_live) {
    out.Ask("Every rank waits in a collective. Why does it not end?",
            "Stop the job, and try the paths between its hosts and its GPUs:", {kProbeCommand});
  } else {
    out.Ask(hang.waits.size() == hang.ranks.size() && hang.unheard.empty()
                ? "Every rank waits in a collective. Why does it not end?"
                : fmt::format("Which rank do the others wait for? The input shows only {} in a collective.",
                              Plural(static_cast<double>(hang.waits.size()), "rank")),
            "Add every host's log and dumps, or the output of py-spy dump. Or start the job like this, for every "
            "rank's stack:",
            {kWatchCommand});
  }
}

// Long before the watchdog's timeout, so the rank may yet go on.
void CheckPause(const RunAnalysis& run, const Pause& pause, Findings& out) {
  if (pause.culprits.empty() || pause.is_busy) return;
  out.Add(&run, false,
          fmt::format("The job has made no step for {}, as the others wait for {}.", FormatSeconds(pause.seconds),
                      DescribeRanks(pause.culprits)))
      .Blame(pause.culprits)
      .Because(pause.sample
                   ? fmt::format("Rank {} stands at {}.", pause.culprits[0], PlaceOf(*pause.sample))
                   : fmt::format("Rank {} gives no stack: it is stopped, holds the GIL, or its host is cut off.",
                                 pause.culprits[0]))
      .Cite(pause.evidence)
      .Fix("If it does not go on, take its whole stack on its host:", {"py-spy dump --pid PID_OF_THAT_RANK"});
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (run.outcome.first_failure && run.outcome.first_failure->ExplainsWaits()) return;
  if (run.pause && !run.hang) return CheckPause(run, *run.pause, out);
  const bool has_culprits = run.hang && !run.hang->culprits.empty();
  // The state of the processes themselves outweighs their messages.
  if (!(has_culprits && run.hang->idle_seconds) && (CheckBarrier(run, out) || CheckGroupRoots(run, out))) return;
  if (!(has_culprits && run.hang->is_certain) && CheckStacks(run, out)) return;
  if (has_culprits) {
    ReportCulprits(run, *run.hang, out);
  } else if (run.hang && !run.hang->IsExplained()) {
    AskAbout(*run.hang, out);
  }
}

}  // namespace

Check StuckRankCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
