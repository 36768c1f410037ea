#include <algorithm>

#include "analysis/network.h"
#include "base/text.h"
#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "socket-fallback",
    .kind = FindingKind::kSlows,
    .title = "RDMA hardware lies unused",
    .detects =
        "The hosts have InfiniBand or RoCE cards, but NCCL's data goes via NET/Socket, or NCCL_IB_DISABLE is set.",
    .why =
        "Without its verbs library, its device files or a plugin that loads, NCCL quietly uses TCP, which is several "
        "times slower on such a "
        "card.",
    .fix =
        "Unset NCCL_IB_DISABLE and install rdma-core. In a container, also pass /dev/infiniband and --ulimit "
        "memlock=-1.",
    .not_when = "The job is on one host, or there is no such hardware.",
};

std::optional<Source> FindHardware(const Study& study, const RunAnalysis& run) {
  const std::vector<Fact<RdmaDevice>>& devices = study.machine.Of<RdmaDevice>();
  const bool states_known =
      std::ranges::any_of(devices, [](const auto& device) { return device.value.active.has_value(); });
  for (const Fact<RdmaDevice>& device : devices) {
    if (device.value.active.value_or(!states_known)) return device.source;
  }
  for (const Fact<Interface>& used : run.facts.Of<Interface>()) {
    if (StartsWithAny(used.value.name, {"ib", "hsn"})) return used.source;  // IP over InfiniBand, or Slingshot.
  }
  const Fact<Event>* unusable = run.facts.Find(EventKind::kRdmaDeviceUnusable);
  return unusable == nullptr ? std::nullopt : std::optional(unusable->source);
}

void Advise(const std::string& switched_off_by, FindingBuilder& finding) {
  if (switched_off_by.empty()) {
    finding.Fix("Install the verbs library. A container also needs --device=/dev/infiniband --ulimit memlock=-1.",
                {"sudo apt-get install rdma-core ibverbs-providers"});
  } else {
    finding.Fix("Let NCCL use the cards:", {"unset " + switched_off_by});
  }
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  const std::optional<Source> hardware = FindHardware(study, run);
  const std::vector<const Fact<Event>*> notices =
      run.facts.All({EventKind::kNoRdmaLibrary, EventKind::kNoRdmaDevice, EventKind::kRdmaDeviceUnusable,
                     EventKind::kNoNetPlugin, EventKind::kNetPluginBroken});
  if (!run.SpansHosts() || !hardware) {
    if (notices.empty()) return;
    out.AddHarmless(&run,
                    run.hosts == 1
                        ? "NCCL found no RDMA or network plugin. One host needs neither."
                        : "NCCL found no RDMA or network plugin. That matters only between hosts that have such cards.")
        .Cite(notices[0]);
    return;
  }
  const auto* disabled =
      run.facts.Value("NCCL_NET") == "Socket" ? run.facts.Find("NCCL_NET") : run.facts.FindOn("NCCL_IB_DISABLE");
  const auto* socket = run.FindTransport(TransportKind::kSocket, true);
  if (socket == nullptr) socket = run.FindTransport(TransportKind::kSocket, false);
  if (UsesNoNccl(run) || (disabled == nullptr && socket == nullptr) ||
      run.FindTransport(TransportKind::kRdma, true) != nullptr || (run.Failed() && !run.Trains()))
    return;
  // Someone who switched RDMA off because it failed needs no telling.
  if (std::ranges::any_of(study.PeersOf(run),
                          [](const RunAnalysis& other) { return other.facts.Has(EventKind::kRdmaCompletionError); }))
    return;

  const auto control = ControlledLoss(study, run, [](const RunAnalysis& other) {
    return other.facts.FindOn("NCCL_IB_DISABLE") == nullptr &&
           other.FindTransport(TransportKind::kSocket, true) == nullptr;
  });
  const Fact<Event>* plugin = disabled == nullptr ? run.facts.Find(EventKind::kNetPluginBroken) : nullptr;
  const Fact<Event>* unusable = disabled == nullptr ? run.facts.Find(EventKind::kRdmaDeviceUnusable) : nullptr;
  FindingBuilder finding = out.Add(&run, true, "The hosts have RDMA cards, but the job sends its gradients over TCP.");
  finding
      .Because(disabled != nullptr ? fmt::format("{}={} switches RDMA off.", disabled->value.key, disabled->value.value)
               : plugin != nullptr
                   ? fmt::format("NCCL's network plugin does not load ({}), so it fell back to sockets.",
                                 plugin->value.detail)
                   : "NCCL could not use the cards and fell back to sockets.")
      .Costs(control ? std::optional(control->lost_share) : std::nullopt)
      .Cite(disabled)
      .Cite(socket)
      .Cite(notices.empty() ? nullptr : notices[0])
      .Cite(plugin)
      .Cite(hardware);
  if (plugin != nullptr) {
    finding.Fix(
        "Put the libraries that the plugin was built against first in LD_LIBRARY_PATH. This shows what it lacks:",
        {"ldd -r PATH_OF_THE_PLUGIN"});
  } else if (unusable != nullptr) {
    finding.Fix(
        "Let the job open the cards: a container needs --device=/dev/infiniband, and a verbs library that fits "
        "the host's driver. This must list them where the job runs:",
        {"ibv_devinfo"});
  } else {
    Advise(disabled == nullptr ? "" : disabled->value.key, finding);
  }
}

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  if (probe.hosts.size() < 2 || UseOf(probe, Library::kOfNccl) != Use::kLikely ||
      std::ranges::any_of(probe.hosts, [](const ProbedHost& host) { return host.active_rdma_ports.empty(); }))
    return;
  for (const ProbedHost& host : probe.hosts) {
    const std::string off = host.network.Variable("NCCL_NET") == "Socket"                           ? "NCCL_NET"
                            : ParseSwitch(host.network.Variable("NCCL_IB_DISABLE")).value_or(false) ? "NCCL_IB_DISABLE"
                                                                                                    : "";
    if (off.empty() && !host.rdma_lack) continue;
    // Many Ethernet cards offer RoCE on a network that was never set up for it.
    Advise(off, out.Add(nullptr, false, "The hosts have RDMA cards, but NCCL would send its gradients over TCP.")
                    .Because(fmt::format("Every host has an active RDMA port, but on {} {}.", host.name,
                                         !off.empty()                       ? off + " switches RDMA off"
                                         : host.rdma_lack->value == "files" ? "/dev/infiniband is missing"
                                                                            : "libibverbs is missing"))
                    .Cite(off.empty() ? host.rdma_lack->source : host.variable_sources.at(off))
                    .Cite(host.active_rdma_ports[0]));
  }
}

}  // namespace

Check SocketFallbackCheck() {
  return {.explanation = kExplanation,
          .explains = {"slow-network", "sharded-across-hosts"},
          .check_run = CheckRun,
          .check_probe = CheckProbe};
}

}  // namespace paceline
