#include "base/text.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "cuda-fault",
    .kind = FindingKind::kStops,
    .title = "A rank hit a CUDA error",
    .detects = "A CUDA failure, an out-of-memory error or an Xid on some rank.",
    .why = "The rank stops, and the others then report closed connections and timeouts that look like a network fault.",
    .fix =
        "Fix the error on that rank. CUDA reports errors late, so run once with CUDA_LAUNCH_BLOCKING=1 to see the "
        "line that caused it.",
    .not_when =
        "The error only says that peer access is not supported, or the job went on after running out of memory.",
};

void Advise(const Event& error, FindingBuilder& finding) {
  if (error.kind == EventKind::kOutOfMemory) {
    finding.Fix(
        "Lower the batch size, or use mixed precision or gradient checkpointing. See first that nothing else holds the "
        "GPU:",
        {"nvidia-smi"});
  } else if (error.kind == EventKind::kXid) {
    finding.Fix("Check that GPU's power, cooling and seating, and look up the Xid:", {"sudo dmesg -T | grep -i xid"});
  } else if (Contains(error.detail, "invalid device ordinal")) {
    finding.Fix("Start no more ranks on a host than it has visible GPUs, and select the device by LOCAL_RANK:",
                {"nvidia-smi -L"});
  } else {
    finding.Fix(
        "Run once with this to find the failing line. If the fault stays with one GPU when ranks are reordered, it is "
        "the card.",
        {"export CUDA_LAUNCH_BLOCKING=1"});
  }
}

// Python prints an exception's class before its message, and a handler mostly its own words.
bool IsQuotedByScript(const Fact<Event>* error) {
  return error->value.kind == EventKind::kOutOfMemory &&
         !ContainsAny(error->source.text, {"OutOfMemoryError", "RuntimeError", "AcceleratorError", "NCCL", "what():"});
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  std::vector<const Fact<Event>*> errors = run.facts.All({EventKind::kCudaError, EventKind::kOutOfMemory});
  const std::optional<Failure>& failure = run.outcome.first_failure;
  // The kernel's log may be days older than an exception of the script's own.
  const bool may_be_xid =
      failure ? failure->kind != FailureKind::kException && !failure->IsFromOutside() : run.Failed();
  if (const auto* xid = study.machine.Find(EventKind::kXid); xid != nullptr && may_be_xid) errors.push_back(xid);
  if (errors.empty()) return;

  std::set<int> ranks;
  for (const auto* error : errors) {
    if (error->scope.rank >= 0) ranks.insert(error->scope.rank);
  }
  const bool came_first =
      failure && failure->kind == FailureKind::kKnownError &&
      std::ranges::any_of(errors, [&](const auto* error) { return error->source == failure->evidence[0]; });
  if (came_first) ranks.insert(failure->ranks.begin(), failure->ranks.end());

  const Event& first = errors[0]->value;
  const std::string what = first.kind == EventKind::kOutOfMemory ? "ran out of GPU memory" : "hit a GPU error";
  const std::string who = ranks.empty() ? "a rank" : DescribeRanks({ranks.begin(), ranks.end()});
  const bool was_caught = run.outcome.ending != Ending::kFailed && std::ranges::all_of(errors, IsQuotedByScript);
  FindingBuilder finding = out.Add(&run, !was_caught,
                                   was_caught ? fmt::format("The job lost work because {} {}.", who, what)
                                              : fmt::format("The job stopped because {} {}.", who, what));
  finding.Because(fmt::format(
      "{}{}{}", first.detail.empty() ? "" : "CUDA says: " + first.detail + ". ",
      came_first && !failure->frame.empty() ? fmt::format("{} was raised at {}. ", failure->type, failure->frame) : "",
      was_caught ? "The script caught the error, and nothing here shows that it ended the job."
                 : "Any NCCL errors and timeouts on the other ranks follow from it."));
  for (const auto* error : errors) finding.Cite(error);
  finding.Blame({ranks.begin(), ranks.end()});
  Advise(first, finding);
}

}  // namespace

Check CudaFaultCheck() {
  return {.explanation = kExplanation,
          .explains = {"stuck-rank", "rdma-misconfigured", "p2p-broken", "firewall-blocked", "world-size-mismatch",
                       "job-error"},
          .check_run = CheckRun};
}

}  // namespace paceline
