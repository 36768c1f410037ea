#include "base/text.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "rdma-misconfigured",
    .kind = FindingKind::kStops,
    .title = "RDMA is chosen but does not work",
    .detects = "NCCL picks NET/IB, and its first transfers end in completion error 12, or a verbs call fails.",
    .why =
        "NCCL takes any active RDMA port, whether or not it reaches the peers. On RoCE, a wrong GID index or card has "
        "the same effect.",
    .fix =
        "Set NCCL_IB_DISABLE=1 to go on over TCP. Then find the card and GID that work with ib_write_bw, and set "
        "NCCL_IB_HCA. Set NCCL_IB_GID_INDEX only before NCCL 2.21; later releases find the GID, and want it unset.",
    .not_when =
        "The error comes after hours of training: then a peer has died or a link has flapped. Or NCCL goes on after "
        "it: without a card that it cannot open, or after an optional call.",
};

constexpr int kRetriesExceeded = 12;

Advice AdviseOnCards(const RunAnalysis& run) {
  const std::string_view version = run.facts.Value(kNccl);
  const bool finds_gid = !version.empty() && CompareVersions(version, "2.21") >= 0;
  const std::string_view index = run.facts.Value("NCCL_IB_GID_INDEX");
  if (finds_gid && !index.empty() && index != "-1") {
    return {
        fmt::format("NCCL {} finds the GID itself, and a forced one may be wrong. If it still fails, set NCCL_IB_HCA "
                    "to a card that reaches the peers, or NCCL_IB_DISABLE=1 to use TCP.",
                    version),
        {"unset NCCL_IB_GID_INDEX"}};
  }
  const std::string_view on_gid =
      finds_gid ? ""
      : version.empty()
          ? ". On RoCE, leave NCCL_IB_GID_INDEX unset from NCCL 2.21; before that, set it from `show_gids`"
          : ", and on RoCE set NCCL_IB_GID_INDEX from `show_gids`";
  return {fmt::format("Use TCP for now. To keep RDMA, set NCCL_IB_HCA to a card that reaches the peers{}.", on_gid),
          {"export NCCL_IB_DISABLE=1"}};
}

bool WentOnOverSockets(const RunAnalysis& run) {
  const auto has = [&](TransportKind kind) {
    return run.FindTransport(kind, true) != nullptr || run.FindTransport(kind, false) != nullptr;
  };
  return has(TransportKind::kSocket) && !has(TransportKind::kRdma);
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const Fact<Event>* error = nullptr;
  for (const auto* event : run.facts.All({EventKind::kRdmaCompletionError, EventKind::kRdmaCallFailed})) {
    if (error == nullptr || (event->value.number == kRetriesExceeded && error->value.number != kRetriesExceeded))
      error = event;
  }
  if (error == nullptr || WentOnOverSockets(run)) return;
  if (run.Trains()) {
    if (error->value.kind == EventKind::kRdmaCompletionError) {
      out.Ask("RDMA worked and then failed. Did the peer die, or its link drop?",
              "On the peer that the error names:", {"sudo dmesg -T | tail -50; ibstat"});
    }
    return;
  }
  const bool lacks_memory = Contains(error->value.detail, "allocate memory") ||
                            IsOneOf(error->value.subject, {"ibv_reg_mr", "ibv_create_cq"});
  const bool no_reply = error->value.number == kRetriesExceeded;
  const Advice advice =
      lacks_memory
          ? Advice{"RDMA must lock memory. Raise the limit (in docker, --ulimit memlock=-1):", {"ulimit -l unlimited"}}
          : AdviseOnCards(run);
  out.Add(&run, no_reply || error->value.kind == EventKind::kRdmaCallFailed,
          "The job fails at once: NCCL chose RDMA, which does not work between these hosts.")
      .Because(no_reply ? "The first transfers got no reply (status 12, retries exceeded)."
                        : "RDMA failed before the first step.")
      .Cite(run.FindTransport(TransportKind::kRdma, true))
      .Cite(error)
      .Fix(advice);
}

}  // namespace

Check RdmaMisconfiguredCheck() {
  return {.explanation = kExplanation,
          .explains = {"stuck-rank", "socket-fallback", "p2p-broken", "firewall-blocked"},
          .check_run = CheckRun};
}

}  // namespace paceline
