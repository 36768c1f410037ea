#include <algorithm>

#include "analysis/network.h"
#include "base/text.h"
#include "checks/operand.h"
#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "rendezvous-unreachable",
    .kind = FindingKind::kStops,
    .title = "A process cannot reach the master",
    .detects = "c10d cannot resolve or connect to the master's address, and no group has formed.",
    .why =
        "Every rank first connects to a store on the master host. Until it answers, the job waits in silence, "
        "for up to half an hour.",
    .fix =
        "Give every host the same master address and port, one that the first host really has, and start that host "
        "first. If a host's own name does not resolve, add it to /etc/hosts.",
    .not_when =
        "The only message is errno 97 (IPv6 is off) or a failed reverse look-up, or the retries end and training goes "
        "on.",
};

void NoteHarmless(const RunAnalysis& run, Findings& out) {
  if (!run.outcome.shutdown_warnings.empty()) {
    FindingBuilder finding = out.AddHarmless(&run,
                                             "Processes warn of the store and the rendezvous when another has already "
                                             "left, or is slow to answer. That does not show a fault of the network.");
    for (const Source& warning : run.outcome.shutdown_warnings) finding.Cite(warning);
  } else if (const auto* event = run.facts.Find(EventKind::kIpv6Unavailable)) {
    out.AddHarmless(&run, "errno 97 only means that IPv6 is off; c10d goes on over IPv4.").Cite(event);
  } else if (const auto* lookup = run.facts.Find(EventKind::kReverseLookupFailed)) {
    out.AddHarmless(&run, "A reverse look-up failed, which c10d needs only for its own messages.").Cite(lookup);
  }
}

void ReportName(const Study& study, const RunAnalysis& run, const Fact<Event>& lookup, Findings& out) {
  const std::string name = lookup.value.subject.empty() ? "MASTER_HOST" : lookup.value.subject;
  const std::vector<Fact<HostAlias>>& aliases = study.machine.Of<HostAlias>();
  const bool is_listed = std::ranges::any_of(aliases, [&](const auto& alias) { return alias.value.name == name; });
  // After a space, or a backslash that echo reads, would come another name or another line of the hosts file.
  const std::string entry =
      (run.hosts == 1 ? "127.0.0.1 " : "ADDRESS ") + (ContainsAny(name, {" ", "\t", "\\"}) ? "MASTER_HOST" : name);
  out.Add(&run, true, "The job cannot start: the master's name does not resolve.")
      .Because(fmt::format("c10d cannot find an address for {}{}, so no rank reaches the rendezvous.", name,
                           !aliases.empty() && !is_listed ? ", which the hosts file does not list" : ""))
      .Cite(&lookup)
      .Cite(run.launch())
      .Fix(run.hosts == 1 ? "Make the name resolve:"
                          : "On every host, map the name to the master's address, or pass that address instead:",
           {"echo " + ShellQuote(entry) + " | sudo tee -a /etc/hosts"});
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  NoteHarmless(run, out);
  const auto* unreachable = run.facts.Find(EventKind::kStoreUnreachable);
  const auto* retry = run.facts.Find(EventKind::kStoreConnectRetry);
  const auto* lookup = run.facts.Find(EventKind::kNameNotResolved);
  if (unreachable == nullptr && retry == nullptr && lookup == nullptr) return;
  if (run.Trains() || run.facts.Has(EventKind::kNcclActive) || run.facts.Has(EventKind::kGroupUp)) {
    if (unreachable == nullptr) {
      out.AddHarmless(&run, "c10d tried again until the master answered, and the job went on.")
          .Cite(retry)
          .Cite(lookup);
    }
    return;
  }
  if (lookup != nullptr) return ReportName(study, run, *lookup, out);

  const Event& attempt =
      (retry != nullptr && (unreachable == nullptr || unreachable->value.subject.empty()) ? retry : unreachable)->value;
  const std::string host = attempt.subject.empty() ? "MASTER_HOST" : attempt.subject;
  const std::string port = attempt.number > 0 ? std::to_string(attempt.number) : "PORT";
  const bool dials_itself = IsLoopback(host) && run.SpansHosts();
  out.Add(&run, unreachable != nullptr, "The job cannot start: a process cannot reach the master.")
      .Because(fmt::format(
          "c10d gets no answer from {}. {}", attempt.subject.empty() ? "the master" : host + ":" + port,
          dials_itself ? "That address is each host's own, not the master's."
                       : "A wrong address, a master that is not running and a closed port all look like this."))
      .Cite(unreachable)
      .Cite(retry)
      .Cite(study.machine.Find(EventKind::kPingFailed))
      .Cite(run.launch())
      .Fix(
          "Pass an address of the first host as the master, the same on every host. With that host started, this must "
          "connect from the others:",
          {fmt::format("nc -vz -w 5 {} {}", dials_itself ? "MASTER_HOST" : Operand(host, "MASTER_HOST"), port)});
}

// Which step failed, and what to do about it. Empty where another finding tells it.
std::pair<std::string, std::string> Account(const Probe& probe, const ProbedHost& host) {
  const std::string& address = host.master_address;
  const std::string place = fmt::format("{}:{}", Contains(address, ":") ? "[" + address + "]" : address, probe.port);
  const std::string use_address =
      "Give every host the same --master-addr: an address that `ip -brief addr` shows on the first host.";
  switch (host.rendezvous) {
    case Contact::kName:
      return {fmt::format("The name {} does not resolve on {}.", probe.master, host.name), use_address};
    case Contact::kRoute:
      return {fmt::format("From {} there is no route to {}, or no host has that address.", host.name, address),
              use_address};
    case Contact::kRefused:
      if (IsLoopback(address) && !IsLoopback(probe.master))
        return {fmt::format("On {}, {} resolves to {}, which is that host itself, and the connection is refused.",
                            host.name, probe.master, address),
                use_address};
      return {fmt::format("The connection to {} is refused: {}.", place,
                          host.network.Find(address) != nullptr
                              ? "that address is this host's own, and no first host runs here"
                              : "a host is there, but nothing listens, or its firewall rejects the port"),
              "Start the first host too, with --node-rank 0 and the same port. If it was waiting, open that port. " +
                  use_address};
    case Contact::kFiltered:
      if (probe.launcher_has_met) return {};
      return {fmt::format("Connections to {} are filtered or get no answer. A firewall does that, and so does an "
                          "address that nobody has.",
                          place),
              use_address + " Open the port in every firewall on the way."};
    case Contact::kToken:
      return {fmt::format("The probe at {} has another token.", place), "Give every host the same --token, or none."};
    case Contact::kLost:
      return {fmt::format("The rendezvous succeeded, but then the connection {} was lost.",
                          &host == probe.hosts.data() ? "to the first host" : "to " + host.name),
              "See whether that probe was ended, or its link went down, and run the probe again."};
    default: break;
  }
  const bool is_alone = probe.hosts.size() == 1 && probe.expected_hosts > 1 && host.rendezvous == Contact::kOk;
  if (!is_alone || (host.network.Find(address) != nullptr && !IsLoopback(probe.master))) return {};
  std::vector<std::string> own;
  for (const InterfaceAddress& entry : host.network.addresses) {
    if (!IsVirtualInterface(entry.interface) && !IsLinkLocal(entry.address)) own.push_back(entry.address);
  }
  return {fmt::format("No host came, and {} is {}. The first host, {}, has {}.", probe.master,
                      IsLoopback(probe.master) ? "loopback, which other hosts cannot reach"
                                               : "not an address of the first host",
                      host.name, own.empty() ? "no other" : NameHosts(own)),
          use_address};
}

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  for (const ProbedHost& host : probe.hosts) {
    const auto [summary, fix] = Account(probe, host);
    if (summary.empty()) continue;
    const bool is_lost = host.rendezvous == Contact::kLost;
    // On loopback, the others may as well be probes on this machine that were never started.
    const bool decides = host.rendezvous != Contact::kOk || !IsLoopback(probe.master);
    out.Add(nullptr, decides,
            is_lost ? "A host dropped out of the probe." : "The rendezvous fails: the master is out of reach.")
        .Because(summary)
        .Cite(host.rendezvous_source)
        .Cite(probe.source)
        .Fix(fix);
  }
}

}  // namespace

Check RendezvousUnreachableCheck() {
  return {.explanation = kExplanation,
          .explains = {"world-size-mismatch"},
          .check_run = CheckRun,
          .check_probe = CheckProbe};
}

}  // namespace paceline
