#include <algorithm>

#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "p2p-broken",
    .kind = FindingKind::kStops,
    .title = "Direct GPU-to-GPU transfers do not work",
    .detects =
        "NCCL sets up over P2P and the first collective never ends; the job works with P2P off; ACS or the IOMMU is "
        "on.",
    .why =
        "ACS and the IOMMU redirect or drop the writes that one GPU makes to another. NCCL cannot tell, so every GPU "
        "spins at 100% for ever.",
    .fix =
        "Set NCCL_P2P_DISABLE=1 to go on at once. To keep the speed, switch off ACS and the IOMMU in the BIOS, or boot "
        "with iommu=pt.",
    .not_when = "The job hangs after it has trained for a while, or some rank never enters the collective.",
};

constexpr int64_t kLastStartUpCollective = 10;  // DDP's constructor runs the first few.

void Advise(FindingBuilder& finding) {
  finding.Fix("Go through host memory for now. For full speed, switch off ACS and the IOMMU in the BIOS.",
              {"export NCCL_P2P_DISABLE=1"});
}

const Fact<Setting>* FindP2pOff(const RunAnalysis& run) {
  if (const auto* disabled = run.facts.FindOn("NCCL_P2P_DISABLE")) return disabled;
  const std::string_view level = run.facts.Value("NCCL_P2P_LEVEL");
  return level == "LOC" || level == "0" || level == "NVL" ? run.facts.Find("NCCL_P2P_LEVEL") : nullptr;
}

// The wait of ranks that are all in the same early collective.
const Fact<Call>* FindFirstCollectiveWait(const RunAnalysis& run) {
  const Fact<Call>* first = nullptr;
  std::set<int> waiting;
  for (const Fact<Call>& wait : run.facts.Of<Call>()) {
    if (wait.value.operation.empty()) continue;
    if (first == nullptr) first = &wait;
    if (wait.value.sequence != first->value.sequence || wait.value.operation != first->value.operation ||
        wait.value.payload != first->value.payload)
      return nullptr;
    waiting.insert(wait.scope.rank);
  }
  const bool all_wait = std::ssize(waiting) >= run.world_size.value_or(2);
  return first != nullptr && all_wait && first->value.sequence <= kLastStartUpCollective ? first : nullptr;
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (run.Trains() || FindP2pOff(run) != nullptr) return;
  const Fact<Setting>* cure = nullptr;
  for (const RunAnalysis& other : study.PeersOf(run)) {
    if (cure == nullptr && other.Trains()) cure = FindP2pOff(other);
  }
  const auto* transport = run.FindTransport(TransportKind::kPeerToPeer, true);
  const auto* refused = run.facts.Find(EventKind::kPeerAccessFailed);
  const auto* redirect =
      study.machine.Find(study.machine.Has(EventKind::kAcsEnabled) ? EventKind::kAcsEnabled : EventKind::kIommuFault);
  const Fact<Call>* wait = FindFirstCollectiveWait(run);
  const bool ends_in_silence =
      run.facts.Of<Call>().empty() &&
      std::ranges::none_of(run.facts.Of<Event>(), [](const Fact<Event>& event) { return IsFailure(event.value.kind); });
  const bool hangs = wait != nullptr || (ends_in_silence && (run.HasGroup() || run.world_size > 1));
  const bool spins = study.machine.Of<GpuState>().size() > 1 &&
                     std::ranges::all_of(study.machine.Of<GpuState>(),
                                         [](const auto& gpu) { return gpu.value.utilization_percent > 95; });
  const bool decided =
      refused != nullptr || (hangs && (cure != nullptr || (transport != nullptr && redirect != nullptr)));
  const bool fits = hangs && !run.SpansHosts() &&
                    (transport != nullptr ? wait != nullptr || spins : wait != nullptr && redirect != nullptr);
  if (!decided && !fits) return;

  Advise(out.Add(&run, decided, "The job hangs at its first collective: direct GPU-to-GPU transfers fail.")
             .Because(fmt::format("{}{}{}",
                                  refused != nullptr ? "The driver refused access between two GPUs."
                                                     : "Set-up completes, but nothing gets through.",
                                  cure != nullptr ? " With P2P off, the job runs." : "",
                                  redirect != nullptr ? " ACS or the IOMMU is on, and diverts such transfers." : ""))
             .Cite(refused)
             .Cite(transport)
             .Cite(wait)
             .Cite(cure)
             .Cite(redirect)
             .Cite(run.launch()));
}

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  if (TrialResult(probe, true) != "ok" || TrialResult(probe, false) == "ok") return;
  FindingBuilder finding = out.Add(nullptr, true, "The job would hang: direct GPU-to-GPU transfers fail.");
  for (const Trial& trial : probe.hosts[0].trials) finding.Cite(trial.source);
  Advise(finding.Because("A real all-reduce does not end. With P2P off, it does."));
}

}  // namespace

Check P2pBrokenCheck() {
  return {.explanation = kExplanation, .explains = {"stuck-rank"}, .check_run = CheckRun, .check_probe = CheckProbe};
}

}  // namespace paceline
