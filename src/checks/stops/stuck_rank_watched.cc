#include "checks/stops/stuck_rank_watched.h"

#include <algorithm>
#include <csignal>

#include "analysis/network.h"
#include "analysis/speed.h"
#include "analysis/standstill.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr size_t kMostCulpritsTold = 3;

void Advise(const WatchedRank* culprit, FindingBuilder& finding) {
  if (culprit == nullptr) {
    finding.Fix(
        "Read the output on its host, where it must run under `paceline run` too. If it never started, this finds out "
        "why:",
        {kProbeCommand});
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

void ReportCulprits(const Standstill& standstill, Findings& out) {
  const std::vector<int> culprits(standstill.culprits.begin(), standstill.culprits.end());
  const WatchedRank* first = standstill.ranks.contains(culprits[0]) ? standstill.ranks.at(culprits[0]) : nullptr;
  const bool has_died = first != nullptr && first->life == Life::kEnded &&
                        (standstill.is_hang || (!standstill.was_interrupted && first->signal != SIGTERM));
  FindingBuilder finding = out.Add(
      nullptr, standstill.is_certain,
      has_died ? fmt::format("The job {} because {} ended first.", standstill.is_hang ? "hangs" : "stopped",
                             DescribeRanks(culprits))
               : fmt::format("The job {} for {}.",
                             standstill.is_hang ? "hangs because the others wait" : "hung because the others waited",
                             DescribeRanks(culprits)));
  std::vector<std::string> sentences;
  if (standstill.is_hang)
    sentences.push_back(fmt::format("No rank has moved for {}.", FormatSeconds(standstill.idle_seconds)));
  for (const int rank : culprits) {
    finding.Blame(rank);
    if (sentences.size() > kMostCulpritsTold) continue;
    const auto own = standstill.ranks.find(rank);
    const bool is_known = own != standstill.ranks.end();
    sentences.push_back(
        fmt::format("Rank {}{} {}.", rank, is_known ? " on " + own->second->host : "", standstill.AccountOf(rank)));
    if (is_known) finding.Cite(own->second->source);
  }
  if (!standstill.waits.empty()) {
    const auto& [rank, call] = *standstill.waits.begin();
    sentences.push_back(fmt::format("Rank {} {}.", rank, standstill.AccountOf(rank)));
    finding.Cite(call == nullptr ? standstill.ranks.at(rank)->source : call->source);
  }
  finding.Because(Join(sentences, " "));
  if (first != nullptr && first->life == Life::kEnded && !has_died) {
    finding.Fix(kWatchAdvice, {kWatchCommand});
  } else {
    Advise(first, finding);
  }
}

}  // namespace

void CheckWatchedRanks(const Study& study, Findings& out) {
  for (const Standstill& standstill : study.standstills) {
    if (!standstill.culprits.empty()) {
      ReportCulprits(standstill, out);
    } else if (!standstill.launchers.empty() && standstill.ranks.empty()) {
      out.Ask("Why do the hosts not meet?",
              "Stop it, and run this on each host, with the launcher's own flags:", {kProbeCommand});
    } else if (standstill.waits.size() > 1) {
      out.Ask("Every rank waits in a collective. Why does it not end?",
              "Stop the job, and try the paths between its hosts and its GPUs:", {kProbeCommand});
    } else {
      out.Ask("Is this a hang? No rank waits for another.",
              "If the stacks show work that rightly takes this long, raise --stall-timeout.", {});
    }
  }
}

}  // namespace paceline
