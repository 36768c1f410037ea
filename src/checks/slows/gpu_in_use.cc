#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "gpu-in-use",
    .kind = FindingKind::kSlows,
    .title = "Another process computes on a GPU",
    .detects = "In a probe, NVML lists a process on a GPU that the job would see.",
    .why = "The two take turns on it and share its memory, and every rank waits for the rank on that GPU.",
    .fix = "End it if it is left over from an earlier job, or leave that GPU out with CUDA_VISIBLE_DEVICES.",
    .not_when = "The process only draws the desktop, or it holds memory and is idle.",
};

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  std::vector<std::string> places;
  std::vector<Source> evidence;
  for (const ProbedHost& host : probe.hosts) {
    for (const ProbedGpu& gpu : host.gpus) {
      if (gpu.processes.empty()) continue;
      places.push_back(fmt::format("GPU {} of {}", gpu.index, host.name));
      evidence.push_back(gpu.processes[0]);
    }
  }
  if (places.empty()) return;
  FindingBuilder finding = out.Add(nullptr, false, fmt::format("Another process is on {}.", NameHosts(places)));
  for (const Source& source : evidence) finding.Cite(source);
  finding.Because("A rank there would share it, and hold up the others. The probe itself ran nothing on it.")
      .Fix("End it if it is left over, or leave that GPU out with CUDA_VISIBLE_DEVICES. This shows what it is:",
           {"nvidia-smi --query-compute-apps=pid,name,used_memory --format=csv"});
}

}  // namespace

Check GpuInUseCheck() { return {.explanation = kExplanation, .check_probe = CheckProbe}; }

}  // namespace paceline
