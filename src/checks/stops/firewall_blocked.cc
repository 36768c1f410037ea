#include <algorithm>

#include "analysis/network.h"
#include "base/text.h"
#include "checks/operand.h"
#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "firewall-blocked",
    .kind = FindingKind::kStops,
    .title = "A firewall rejects the job's connections",
    .detects =
        "The hosts reach each other by ping or at the rendezvous, but a connection to another port ends in \"No route "
        "to host\" or a timeout.",
    .why =
        "NCCL and gloo listen on ports that the kernel picks at random. Opening only the master's port lets the "
        "rendezvous succeed, and the job then hangs.",
    .fix = "Allow all TCP traffic between the job's hosts.",
    .not_when =
        "The address is a container's, link-local or loopback, or lies on another network than the master's: then the "
        "wrong interface is in use.",
};

void Advise(const std::string& others, FindingBuilder& finding) {
  const std::string source = Operand(others, "ADDRESS");
  finding.Fix("On each host, allow all traffic from the others, with whichever firewall it runs:",
              {"sudo ufw allow from " + source, "sudo firewall-cmd --zone=trusted --add-source=" + source,
               fmt::format("sudo nft insert rule inet filter input ip saddr {} accept", source)});
}

bool LooksFiltered(const Event& event) {
  const bool is_dropped =
      ContainsAny(event.detail, {"No route to host", "timed out", "TIMEOUT"}) ||
      (event.kind == EventKind::kGlooConnectFailed && event.detail.empty() && !event.subject.empty());
  return is_dropped && !IsLoopback(event.subject) && !IsPrivateToHost(event.subject);
}

const Fact<Link>* FindPing(const Study& study) {
  if (study.machine.Has(EventKind::kPingFailed)) return nullptr;
  const std::vector<Fact<Link>>& links = study.machine.Of<Link>();
  const auto ping = std::ranges::find_if(
      links, [](const Fact<Link>& link) { return link.value.latency_seconds && !IsLoopback(link.value.to); });
  return ping == links.end() ? nullptr : &*ping;
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (run.Trains() || run.hosts == 1) return;
  const Fact<Link>* ping = FindPing(study);
  // NCCL and gloo dial only after the rendezvous, so their failures prove that it worked.
  std::vector<const Fact<Event>*> failures = run.facts.All({EventKind::kConnectFailed, EventKind::kGlooConnectFailed});
  if (const auto* retry = run.facts.Find(EventKind::kConnectRetry);
      retry != nullptr && !run.facts.Has(EventKind::kNcclInitComplete)) {
    failures.push_back(retry);
  }
  const bool met = !failures.empty();
  if (ping != nullptr) {
    for (const auto* event : run.facts.All({EventKind::kStoreUnreachable, EventKind::kStoreConnectRetry}))
      failures.push_back(event);
    for (const auto* event : study.machine.All({EventKind::kPortUnreachable})) failures.push_back(event);
  }
  std::erase_if(failures, [](const Fact<Event>* event) { return !LooksFiltered(event->value); });
  if (failures.empty()) return;

  const Event& event = failures[0]->value;
  const std::string peer = event.subject.empty() ? "a peer" : event.subject;
  const bool is_rejected = Contains(event.detail, "No route");
  FindingBuilder finding =
      out.Add(&run, is_rejected || ping != nullptr, "The job cannot start: a firewall blocks its ports.");
  finding.Because(fmt::format("{}, yet a connection to {} {}. The job also needs ports that are picked at random.",
                              met ? "The rendezvous succeeded" : "The host answers ping", peer,
                              is_rejected ? "is rejected as a firewall rejects it" : "gets no answer"));
  for (const auto* failure : failures) finding.Cite(failure);
  Advise("OTHER_HOST_ADDRESS", finding.Cite(ping));
}

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  const ProbedHost* outsider = FailedToJoin(probe, {Contact::kBlocked, Contact::kFiltered});
  if (outsider != nullptr && (outsider->rendezvous == Contact::kBlocked || probe.launcher_has_met)) {
    Advise("OTHER_HOST_ADDRESS",
           out.Add(nullptr, true, "The rendezvous fails: a firewall blocks the way to the master.")
               .Because(fmt::format("{} is there, but connections from {} to its port {} are filtered.", probe.master,
                                    outsider->name, probe.port))
               .Cite(outsider->rendezvous_source));
  }
  std::vector<std::string> names;
  std::vector<const HostPlan*> blocked;
  const std::vector<HostPlan> plans = PlanInterfaces(probe);
  for (const HostPlan& plan : plans) {
    if (plan.firewall == nullptr) continue;
    blocked.push_back(&plan);
    names.push_back(probe.hosts[plan.firewall->to].name);
  }
  if (blocked.empty()) return;
  const Reach& first = *blocked[0]->firewall;
  const bool may_pass =
      UseOf(probe, Library::kOfNccl) == Use::kUnused && (*blocked[0])[Library::kOfGloo].is_never_dialled;
  FindingBuilder finding = out.Add(nullptr, !may_pass,
                                   may_pass ? "A firewall blocks one host's ports, which gloo may not need."
                                            : "The job cannot start: a firewall blocks its ports.");
  finding.Because(fmt::format(
      "The rendezvous on port {} succeeds, but connections to {} on other ports do not get through. NCCL and gloo "
      "need ports that are picked at random.",
      probe.port, NameHosts(names)));
  for (const HostPlan* plan : blocked) finding.Cite(plan->firewall->source);
  const InterfaceAddress* dialler = probe.hosts[first.from].network.Find(probe.hosts[first.from].path_address);
  Advise(dialler == nullptr                               ? "OTHER_HOST_ADDRESS"
         : probe.hosts.size() == 2 && blocked.size() == 1 ? dialler->address
                                                          : dialler->network,
         finding);
}

}  // namespace

Check FirewallBlockedCheck() {
  return {.explanation = kExplanation,
          .explains = {"rendezvous-unreachable", "world-size-mismatch", "stuck-rank"},
          .check_run = CheckRun,
          .check_probe = CheckProbe};
}

}  // namespace paceline
