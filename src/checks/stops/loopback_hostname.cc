#include <algorithm>

#include "analysis/network.h"
#include "base/text.h"
#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "loopback-hostname",
    .kind = FindingKind::kStops,
    .title = "A host's name resolves to loopback",
    .detects = "A job on several hosts dials a peer at 127.0.x.x, or the hosts file maps the master's name there.",
    .why =
        "Debian and Ubuntu map a machine's own name to 127.0.1.1. gloo and the rendezvous advertise the address of "
        "that name, so the other hosts connect to themselves.",
    .fix = "Map the name to the host's real address in /etc/hosts, or name the interface with GLOO_SOCKET_IFNAME.",
    .not_when = "The job is on one host, where loopback is right, or it trains.",
};

// The entry for a name that the job uses, or failing that for any real host.
const Fact<HostAlias>* FindLoopbackName(const Study& study, const RunAnalysis& run, bool must_be_used) {
  for (const Fact<HostAlias>& alias : study.machine.Of<HostAlias>()) {
    const std::string& name = alias.value.name;
    if (!IsLoopback(alias.value.address) || StartsWithAny(name, {"localhost", "ip6-"})) continue;
    const bool is_used =
        (run.launch() != nullptr && run.launch()->value.master == name) || run.facts.Value("MASTER_ADDR") == name ||
        std::ranges::any_of(run.facts.Of<Event>(), [&](const auto& event) { return event.value.subject == name; });
    if (is_used || !must_be_used) return &alias;
  }
  return nullptr;
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  const auto* warning = run.facts.Find(EventKind::kGlooUsesLoopback);
  if (run.hosts == 1 || run.Trains()) {
    if (warning != nullptr)
      out.AddHarmless(&run, "gloo fell back to loopback, which is all that one host needs.").Cite(warning);
    return;
  }
  const Fact<Event>* dialled = nullptr;
  for (const auto* event : run.facts.All({EventKind::kGlooConnectFailed, EventKind::kConnectFailed,
                                          EventKind::kStoreConnectRetry, EventKind::kStoreUnreachable})) {
    // Anything may dial 127.0.0.1 because it was told to; only a host name leads to the rest of 127/8.
    const std::string& address = event->value.subject;
    const bool from_name =
        Contains(address, "127.0.1.") || (event->value.kind == EventKind::kGlooConnectFailed && run.SpansHosts());
    if (dialled == nullptr && IsLoopback(address) && from_name) dialled = event;
  }
  const bool setup_failed = run.Failed() && !run.facts.Has(EventKind::kNcclInitComplete) && run.SpansHosts();
  const Fact<HostAlias>* alias = FindLoopbackName(study, run, dialled == nullptr);
  if (dialled == nullptr && !(setup_failed && (alias != nullptr || warning != nullptr))) return;

  out.Add(&run, dialled != nullptr || !run.facts.Has(EventKind::kNcclActive),
          "The job cannot start: a host's name points at loopback.")
      .Because(fmt::format(
          "{} resolves to {}, so that is the address that the host uses and gives out, and no other host can reach it.",
          alias != nullptr ? alias->value.name : "A host's own name",
          alias != nullptr     ? alias->value.address
          : dialled != nullptr ? dialled->value.subject
                               : "loopback"))
      .Cite(dialled)
      .Cite(alias)
      .Cite(warning)
      .Cite(dialled != nullptr ? nullptr : run.launch())
      .Fix("On each host, give its name its real address in /etc/hosts. Or pass the master by address, and set:",
           {"export GLOO_SOCKET_IFNAME=" + SuggestInterface(study, run)});
}

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  const ProbedHosts hosts(probe);
  const std::vector<FaultyChoice> faults = hosts.With(Fault::kLoopbackName);
  if (faults.empty()) return;
  const std::string& address = faults[0].host.network.own_address;
  AddFaultyChoices(
      hosts, faults, true, "gloo cannot connect: a host's name points at loopback.",
      fmt::format("On {}, the host's own name {}. gloo gives out that address, and no other host can reach it.",
                  NameHosts(faults),
                  address.empty() ? "does not resolve, which leaves 127.0.0.1" : "resolves to " + address),
      out);
}

}  // namespace

Check LoopbackHostnameCheck() {
  return {.explanation = kExplanation,
          .explains = {"rendezvous-unreachable", "firewall-blocked", "world-size-mismatch", "stuck-rank",
                       "wrong-interface"},
          .check_run = CheckRun,
          .check_probe = CheckProbe};
}

}  // namespace paceline
