#include "checks/registry.h"
#include "model/probe.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "small-shm",
    .kind = FindingKind::kStops,
    .title = "Shared memory is too small",
    .detects = "NCCL cannot create a shared-memory segment, or loader workers die of a bus error.",
    .why =
        "NCCL and the data loader pass data between processes through /dev/shm, and a container gets 64 MB of it by "
        "default.",
    .fix =
        "Start the container with --shm-size or --ipc=host. On Kubernetes, mount an emptyDir with medium Memory at "
        "/dev/shm.",
    .not_when = "Another file system is full.",
};

constexpr double kLeastFreeBytes = 256 << 20;  // A few batches of images.
constexpr const char* kLargerShmCommand = "docker run --shm-size=16g ...";

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const auto* event = run.facts.Find(EventKind::kSharedMemoryFailed);
  if (event == nullptr) return;
  out.Add(&run, true, "The job ran out of shared memory.")
      .Because("A process could not get space in /dev/shm. A container has only 64 MB there unless it asks for more.")
      .Cite(event)
      .Fix("Check with `df -h /dev/shm`, and give the container more:", {kLargerShmCommand});
}

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  for (const ProbedHost& host : probe.hosts) {
    if (!host.shm_bytes || *host.shm_bytes >= kLeastFreeBytes) continue;
    out.Add(nullptr, false, "The job may run out of shared memory.")
        .Because(fmt::format("/dev/shm has {} free on {}. Loader workers and NCCL pass their data through it.",
                             FormatBytes(*host.shm_bytes), host.name))
        .Cite(host.machine_source)
        .Fix("Clear it out, or give the container more:", {kLargerShmCommand});
  }
}

}  // namespace

Check SmallShmCheck() {
  return {.explanation = kExplanation,
          .explains = {"stuck-rank", "p2p-broken"},
          .check_run = CheckRun,
          .check_probe = CheckProbe};
}

}  // namespace paceline
