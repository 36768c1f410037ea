#include <algorithm>
#include <map>

#include "analysis/hang.h"
#include "analysis/speed.h"
#include "analysis/standstill.h"
#include "base/text.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "collective-mismatch",
    .kind = FindingKind::kStops,
    .title = "Ranks call different collectives",
    .detects =
        "At one sequence number the ranks have different operations or sizes, or torch, gloo or NCCL reports that they "
        "disagree.",
    .why =
        "Collectives are matched by their order alone. A rank that takes another branch, or has one batch fewer at an "
        "epoch's end, is paired with the wrong call for ever after.",
    .fix =
        "Make every rank call the same collectives in the same order: no collective under `if rank == 0`, and the same "
        "number of batches on each.",
    .not_when =
        "A rank makes no call at all: it is stuck. Or the sizes differ in a gather or an all-to-all, where they may.",
};

constexpr std::string_view kHeadline = "The job stopped because its ranks called different collectives.";
constexpr std::string_view kFix =
    "Look for a collective that only some ranks reach: under `if rank == 0`, in logging or validation, or after a "
    "skipped batch. Give every "
    "rank the same number of batches, with drop_last=True or `with model.join():`.";

constexpr std::string_view kFixOfCircle = "Make all ranks use their groups in the same order.";

std::string CallOf(const CollectiveWait& wait) {
  const bool sizes_must_agree =
      StartsWithAny(wait.operation, {"ALLREDUCE", "BROADCAST", "_ALLGATHER", "_REDUCE_SCATTER"});
  return sizes_must_agree && wait.elements ? fmt::format("{} of {:.0f}", wait.operation, *wait.elements)
                                           : wait.operation;
}

// The timeout line does not name its group; the status line beside it does.
std::string GroupOf(const RunAnalysis& run, const Fact<CollectiveWait>& wait) {
  for (const Fact<CollectiveWait>& status : run.facts.Of<CollectiveWait>()) {
    if (status.scope.rank == wait.scope.rank && status.value.sequence == wait.value.sequence &&
        !status.value.group.empty())
      return status.value.group;
  }
  return "0";
}

struct Caller {
  int rank;
  Source source;
};
using Callers = std::map<std::string, std::vector<Caller>>;  // By what they called.

// Those in the minority are to blame.
void Report(const RunAnalysis* run, const std::string& collective, const Callers& callers, Findings& out) {
  const auto by_count = [](const auto& entry) { return entry.second.size(); };
  const size_t most = std::ranges::max_element(callers, {}, by_count)->second.size();
  FindingBuilder finding = out.Add(run, true, std::string(kHeadline));
  std::vector<std::string> parts;
  for (const auto& [call, alike] : callers) {
    std::vector<int> ranks;
    for (const Caller& caller : alike) ranks.push_back(caller.rank);
    std::ranges::sort(ranks);
    parts.push_back(fmt::format("{} on {}", call, DescribeRanks(ranks)));
    finding.Cite(alike[0].source);
    for (const int rank : ranks) finding.Blame(alike.size() < most ? rank : -1);
  }
  finding.Because(fmt::format("{} is {}.", collective, Join(parts, ", but "))).Fix(std::string(kFix));
}

bool CheckDumps(const RunAnalysis& run, Findings& out) {
  const std::optional<Hang> hang = TraceHang(run);
  if (!hang || (hang->mismatch.empty() && !hang->is_circle)) return false;
  Callers callers;
  for (const auto& [signature, calls] : hang->mismatch) {
    for (const Call& call : calls) callers[signature].push_back({call.rank, call.AsSource()});
  }
  if (!callers.empty()) {
    const Call& call = hang->mismatch.begin()->second[0];
    Report(&run, fmt::format("Collective {} of {}", call.entry->sequence, call.group), callers, out);
    return true;
  }
  // Calls that are rightly pending in several groups may look like this too.
  FindingBuilder finding = out.Add(&run, false, std::string(kHeadline));
  for (const Call& call : hang->calls) finding.Cite(call.AsSource());
  finding
      .Because(fmt::format("The ranks wait for each other in a circle: rank {} in {}, and rank {} in {}.",
                           hang->calls[0].rank, hang->calls[0].Describe(), hang->calls[1].rank,
                           hang->calls[1].Describe()))
      .Fix(std::string(kFixOfCircle));
  return true;
}

bool CheckTimeouts(const RunAnalysis& run, Findings& out) {
  std::map<std::pair<double, std::string>, Callers> collectives;
  for (const Fact<CollectiveWait>& wait : run.facts.Of<CollectiveWait>()) {
    if (!wait.value.sequence || wait.value.operation.empty() ||
        IsOneOf(wait.value.operation, {"SEND", "RECV", "COALESCED"}))
      continue;
    collectives[{*wait.value.sequence, GroupOf(run, wait)}][CallOf(wait.value)].push_back(
        {wait.scope.rank, wait.source});
  }
  for (const auto& [place, callers] : collectives) {
    if (callers.size() < 2) continue;
    Report(&run, fmt::format("Collective {:.0f}", place.first), callers, out);
    return true;
  }
  return false;
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (CheckDumps(run, out) || CheckTimeouts(run, out)) return;
  const auto* stated = run.facts.Find(EventKind::kCollectivesDisagree);
  const auto* truncated = run.facts.Find(EventKind::kMessageTruncated);
  if (stated == nullptr && truncated == nullptr) return;
  out.Add(&run, stated != nullptr, std::string(kHeadline))
      .Because(
          stated != nullptr
              ? "The ranks passed different operations or sizes to one collective."
              : "A rank received more than it expected. Different NCCL versions or variables on the hosts do this too.")
      .Cite(stated)
      .Cite(truncated)
      .Fix(std::string(kFix));
}

void ReportSkippedExchange(const Standstill& standstill, Findings& out) {
  const std::vector<int> ranks(standstill.skipped_exchange.begin(), standstill.skipped_exchange.end());
  FindingBuilder finding =
      out.Add(nullptr, true,
              fmt::format("The job stopped because {} left out an exchange of gradients.", DescribeRanks(ranks)));
  for (const int rank : ranks) finding.Blame(rank).Cite(standstill.ranks.at(rank)->source);
  finding
      .Because(fmt::format("Backward has ended on {}, but the others still wait in it. DDP exchanges nothing more once "
                           "a parameter gets no gradient.",
                           DescribeRanks(ranks)))
      .Fix("Use every parameter in every step, or give DDP find_unused_parameters=True.");
}

void ReportCircle(const Standstill& standstill, Findings& out) {
  constexpr size_t kMostWaitsTold = 3;
  FindingBuilder finding = out.Add(nullptr, false, std::string(kHeadline));
  std::vector<std::string> sentences = {"The ranks wait for each other in a circle."};
  std::string fix(kFixOfCircle);
  for (const auto& [rank, call] : standstill.waits) {
    finding.Cite(call == nullptr ? standstill.ranks.at(rank)->source : call->source);
    if (sentences.size() <= kMostWaitsTold)
      sentences.push_back(fmt::format("Rank {} {}.", rank, standstill.AccountOf(rank)));
    if (call == nullptr) continue;
    if (call->name == "new_group") fix = "Call each new_group on every rank, members or not, in the same order.";
    if (IsOneOf(call->name, {"send", "recv"}))
      fix = "Give each send its recv, and have one side send while the other receives; or use batch_isend_irecv.";
  }
  finding.Because(Join(sentences, " ")).Fix(fix);
}

void CheckStudy(const Study& study, Findings& out) {
  for (const Standstill& standstill : study.standstills) {
    Callers callers;
    for (const auto& [signature, calls] : standstill.mismatch) {
      const std::string& line = calls[0].second->line;
      for (const auto& [rank, call] : calls)
        callers[line.empty() ? signature : fmt::format("{} ({})", signature, line)].push_back({rank, call->source});
    }
    if (!standstill.skipped_exchange.empty()) {
      ReportSkippedExchange(standstill, out);
    } else if (!callers.empty()) {
      Report(nullptr, "The same collective", callers, out);
    } else if (standstill.is_circle) {
      ReportCircle(standstill, out);
    }
  }
}

}  // namespace

Check CollectiveMismatchCheck() {
  return {.explanation = kExplanation,
          .explains = {"stuck-rank", "p2p-broken"},
          .check_run = CheckRun,
          .check_study = CheckStudy};
}

}  // namespace paceline
