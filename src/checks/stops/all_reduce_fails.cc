#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "all-reduce-fails",
    .kind = FindingKind::kStops,
    .title = "A real all-reduce does not end",
    .detects =
        "A probe's all-reduce through torch fails or hangs, with the proposed settings and on a network that works.",
    .why =
        "The job's own collectives would do the same. The reason lies in the backend, the driver or the RDMA fabric.",
    .fix = "Start the job with NCCL_DEBUG=INFO, and give its output to `paceline diagnose`.",
    .not_when = "It ends with P2P off: that is p2p-broken.",
};

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  const std::string result = TrialResult(probe, false);
  if (result.empty() || result == "ok" || TrialResult(probe, true) == "ok") return;
  std::vector<std::string> names;
  std::vector<const Trial*> trials;
  for (const ProbedHost& host : probe.hosts) {
    if (host.trials.empty() || host.trials[0].result != result) continue;
    names.push_back(host.name);
    trials.push_back(host.trials.data());
  }
  if (trials.empty()) return;
  const Trial& first = *trials[0];
  FindingBuilder finding = out.Add(
      nullptr, true, fmt::format("A real all-reduce over {} {}.", first.backend, result == "hung" ? "hangs" : "fails"));
  finding.Because(fmt::format("On {} it {} in {}{}{}.", NameHosts(names), result, first.stage,
                              first.error.empty() ? "" : ", with " + first.error,
                              TrialResult(probe, true).empty() ? "" : ". It does no better with P2P off"));
  for (const Trial* trial : trials) finding.Cite(trial->source);
  finding.Fix("Start the job with this set, and give the output of every host to `paceline diagnose`:",
              {first.backend == "nccl" ? "export NCCL_DEBUG=INFO" : "export TORCH_CPP_LOG_LEVEL=INFO"});
}

}  // namespace

Check AllReduceFailsCheck() { return {.explanation = kExplanation, .check_probe = CheckProbe}; }

}  // namespace paceline
