#include <algorithm>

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
        "A rank makes no call at all: it is stuck. Or only the sizes differ, in a gather or an all-to-all, which allow "
        "that.",
};

constexpr std::string_view kHeadline = "The job stopped because its ranks called different collectives.";
constexpr std::string_view kFix =
    "Look for a collective that only some ranks reach: under `if rank == 0`, in logging or validation, or after a "
    "skipped batch. Give every "
    "rank the same number of batches, with drop_last=True or `with model.join():`.";

// Those in the minority are to blame.
void ReportMismatch(const RunAnalysis& run, const Hang& hang, Findings& out) {
  size_t most = 0;
  for (const auto& [signature, callers] : hang.mismatch) most = std::max(most, callers.size());
  FindingBuilder finding = out.Add(&run, true, std::string(kHeadline));
  std::vector<std::string> parts;
  for (const auto& [signature, callers] : hang.mismatch) {
    std::vector<int> ranks;
    for (const RankCall& caller : callers) ranks.push_back(caller.rank);
    const std::string& line = callers[0].call->line;
    parts.push_back(fmt::format("{}{} on {}", signature, line.empty() ? "" : " (" + line + ")", DescribeRanks(ranks)));
    finding.Cite(hang.SourceOf(callers[0]));
    for (const int rank : ranks) finding.Blame(callers.size() < most ? rank : -1);
  }
  const Call& call = *hang.mismatch.begin()->second[0].call;
  finding
      .Because(fmt::format(
          "{} is {}.", hang.has_backend_names ? fmt::format("Collective {}", *call.sequence) : "The same collective",
          Join(parts, ", but ")))
      .Fix(std::string(kFix));
}

void ReportSkippedExchange(const RunAnalysis& run, const Hang& hang, Findings& out) {
  const std::vector<int> ranks(hang.skipped_exchange.begin(), hang.skipped_exchange.end());
  FindingBuilder finding = out.Add(
      &run, true, fmt::format("The job stopped because {} left out an exchange of gradients.", DescribeRanks(ranks)));
  for (const int rank : ranks) finding.Blame(rank).Cite(hang.ranks.at(rank).source);
  finding
      .Because(fmt::format("Backward has ended on {}, but the others still wait in it. DDP exchanges nothing more once "
                           "a parameter gets no gradient.",
                           DescribeRanks(ranks)))
      .Fix("Use every parameter in every step, or give DDP find_unused_parameters=True.");
}

// Only a suspect: calls that are rightly pending in several groups may look like this too.
void ReportDeadlock(const RunAnalysis& run, const Hang& hang, Findings& out) {
  constexpr size_t kMostWaitsTold = 3;
  FindingBuilder finding = out.Add(&run, false, std::string(kHeadline));
  std::vector<std::string> sentences = {"The ranks are deadlocked: each waits for another."};
  std::string fix = "Make all ranks use their groups in the same order.";
  for (const auto& [rank, call] : hang.waits) {
    if (sentences.size() <= kMostWaitsTold) {
      sentences.push_back(fmt::format("Rank {} {}.", rank, hang.AccountOf(rank)));
      finding.Cite(hang.SourceOf({rank, call}));
    }
    if (call && call->operation == "new_group")
      fix = "Call each new_group on every rank, members or not, in the same order.";
    if (call && call->IsPointToPoint())
      fix = "Give each send its recv, and have one side send while the other receives; or use batch_isend_irecv.";
  }
  finding.Because(Join(sentences, " ")).Fix(fix);
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (run.hang && !run.hang->skipped_exchange.empty()) return ReportSkippedExchange(run, *run.hang, out);
  if (run.hang && !run.hang->mismatch.empty()) return ReportMismatch(run, *run.hang, out);
  if (run.hang && run.hang->is_deadlock) return ReportDeadlock(run, *run.hang, out);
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

}  // namespace

Check CollectiveMismatchCheck() {
  return {.explanation = kExplanation, .explains = {"stuck-rank", "p2p-broken"}, .check_run = CheckRun};
}

}  // namespace paceline
