#include <algorithm>

#include "base/text.h"
#include "checks/operand.h"
#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "mtu-mismatch",
    .kind = FindingKind::kStops,
    .title = "The path loses packets of the interface's size",
    .detects = "In a probe, small packets cross between two hosts, but a stream of full-sized ones never arrives.",
    .why =
        "The hosts are set for jumbo frames, and a switch or a tunnel between them is not. Ping, ssh and the "
        "rendezvous work, and the first large collective hangs.",
    .fix = "Lower the MTU on every host to what the path carries, or raise it on the switch.",
    .not_when = "The hosts' MTUs differ, but streams flow: TCP agrees on the smaller.",
};

constexpr int kEthernetMtu = 1500;
constexpr int kTunnelMtu = 1280;

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  const auto lost = std::ranges::find_if(probe.links, &Transfer::needs_small_packets);
  if (const InterfaceAddress* card =
          lost == probe.links.end() ? nullptr : probe.hosts[lost->to].network.Find(lost->address)) {
    out.Add(nullptr, true, "The job would hang: large packets get lost between the hosts.")
        .Because(fmt::format("From {} to {}, nothing arrives at the MTU of {}, though smaller packets do.",
                             probe.hosts[lost->from].name, probe.hosts[lost->to].name, card->mtu))
        .Cite(lost->source)
        .Cite(card->source)
        .Fix("Raise the MTU of the switch or tunnel. Or lower it on every host, for that host's interface:",
             {fmt::format("sudo ip link set dev {} mtu {}", Operand(card->interface, "INTERFACE"),
                          card->mtu > kEthernetMtu ? kEthernetMtu : kTunnelMtu)});
    return;
  }
  const std::vector<HostPlan> plans = PlanInterfaces(probe);
  for (size_t i = 1; i < plans.size() && !probe.links.empty(); ++i) {
    if (!plans[0].best || !plans[i].best || plans[0].best->mtu == plans[i].best->mtu) continue;
    out.AddHarmless(nullptr,
                    fmt::format("The MTU is {} on {} and {} on {}. TCP agrees on the smaller, and streams flow.",
                                plans[0].best->mtu, probe.hosts[0].name, plans[i].best->mtu, probe.hosts[i].name))
        .Cite(plans[0].best->source)
        .Cite(plans[i].best->source);
    return;
  }
}

}  // namespace

Check MtuMismatchCheck() { return {.explanation = kExplanation, .check_probe = CheckProbe}; }

}  // namespace paceline
