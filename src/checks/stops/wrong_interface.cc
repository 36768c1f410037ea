#include <algorithm>

#include "analysis/network.h"
#include "base/text.h"
#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "wrong-interface",
    .kind = FindingKind::kStops,
    .title = "The job uses the wrong network interface",
    .detects =
        "On several hosts, NCCL or gloo uses loopback, a container's or link-local interface, a network that the peers "
        "do not share, or the slower of two cards.",
    .why =
        "Both libraries pick an interface by its name and never test it. The job then hangs at start-up, or runs at "
        "the slow card's pace.",
    .fix = "Name the right interface on each host, in NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME.",
    .not_when = "All ranks are on one host or in one container: the interface carries set-up only.",
};

constexpr double kMuchFasterCard = 2;

std::vector<std::string> Exports(const std::string& name, bool uses_nccl = true) {
  if (!uses_nccl) return {"export GLOO_SOCKET_IFNAME=" + name};
  return {fmt::format("export NCCL_SOCKET_IFNAME={0} GLOO_SOCKET_IFNAME={0}", name)};
}

const Fact<Interface>* FindUnreachable(const RunAnalysis& run) {
  for (const Fact<Interface>& used : run.facts.Of<Interface>()) {
    const Interface& interface = used.value;
    if (IsVirtualInterface(interface.name) || IsLoopback(interface.address) || IsPrivateToHost(interface.address))
      return &used;
  }
  return nullptr;
}

const Fact<Setting>* FindVirtualChoice(const RunAnalysis& run) {
  for (const Fact<Setting>& setting : run.facts.Of<Setting>()) {
    if (setting.value.key.ends_with("_SOCKET_IFNAME") && IsVirtualInterface(setting.value.value)) return &setting;
  }
  return nullptr;
}

// The first two parts of an IPv4 address.
std::string_view NetworkOf(std::string_view address) {
  return std::ranges::count(address, '.') == 3 && IsDigit(address[0])
             ? address.substr(0, address.find('.', address.find('.') + 1))
             : "";
}

bool IsOffMastersNetwork(const RunAnalysis& run, std::string_view address) {
  const std::string_view master =
      NetworkOf(run.launch() != nullptr ? run.launch()->value.master : run.facts.Value("MASTER_ADDR"));
  return !master.empty() && !NetworkOf(address).empty() && NetworkOf(address) != master;
}

void CheckReach(const Study& study, const RunAnalysis& run, Findings& out) {
  const Fact<Interface>* used = FindUnreachable(run);
  const Fact<Setting>* chosen = FindVirtualChoice(run);
  const Fact<Event>* failure = nullptr;
  for (const auto* event :
       run.facts.All({EventKind::kConnectFailed, EventKind::kGlooConnectFailed, EventKind::kConnectRetry})) {
    const std::string& address = event->value.subject;
    const bool by_choice = IsLoopback(address) && (used != nullptr || chosen != nullptr);
    if (failure == nullptr && (IsPrivateToHost(address) || by_choice || IsOffMastersNetwork(run, address)))
      failure = event;
  }
  if (failure == nullptr && (!run.SpansHosts() || (used == nullptr && chosen == nullptr))) return;
  // Containers on one machine share its bridge, and are hosts only in name.
  if (failure == nullptr && run.facts.Has(EventKind::kNcclInitComplete) && used != nullptr &&
      !IsVirtualInterface(used->value.name))
    return;

  const std::string what = used != nullptr     ? fmt::format("NCCL uses {} ({})", used->value.name, used->value.address)
                           : chosen != nullptr ? fmt::format("{} is {}", chosen->value.key, chosen->value.value)
                                               : "A rank is dialled at " + failure->value.subject;
  const bool is_plainly_local = used != nullptr ? IsVirtualInterface(used->value.name) : chosen != nullptr;
  out.Add(&run, failure != nullptr || is_plainly_local,
          "The job cannot connect: it uses an interface that the other hosts cannot reach.")
      .Because(what + ", which is not on the network that joins the hosts.")
      .Cite(used)
      .Cite(chosen)
      .Cite(failure)
      .Fix(
          "On each host, name the interface that leads to the others, which `paceline probe` finds. A container also "
          "needs --network=host.",
          Exports(SuggestInterface(study, run), !UsesNoNccl(run)));
}

void CheckSpeed(const Study& study, const RunAnalysis& run, Findings& out) {
  const Fact<Interface>* slow = nullptr;
  const Fact<Interface>* fast = nullptr;
  const Fact<Interface>* use = nullptr;
  for (const Fact<Interface>& card : study.machine.Of<Interface>()) {
    if (!card.value.bits_per_second || IsVirtualInterface(card.value.name)) continue;
    const std::vector<Fact<Interface>>& used = run.facts.Of<Interface>();
    const auto in_log = std::ranges::find_if(used, [&](const auto& fact) {
      return fact.value.name == card.value.name && fact.value.role == InterfaceRole::kData;
    });
    const bool is_named = run.facts.Value("NCCL_SOCKET_IFNAME") == card.value.name ||
                          run.facts.Value("GLOO_SOCKET_IFNAME") == card.value.name;
    if ((in_log != used.end() || is_named) &&
        (slow == nullptr || card.value.bits_per_second < slow->value.bits_per_second)) {
      slow = &card;
      use = in_log == used.end() ? nullptr : &*in_log;
    }
    if (fast == nullptr || card.value.bits_per_second > fast->value.bits_per_second) fast = &card;
  }
  if (slow == nullptr || fast->value.name == slow->value.name ||
      *fast->value.bits_per_second < kMuchFasterCard * *slow->value.bits_per_second)
    return;
  const std::optional<Contrast>& loss = run.scaling_loss;
  if (loss && 1 - loss->lost_share > kPoorEfficiency) return;
  out.Add(&run, true, "The job uses the slower of the host's network cards.")
      .Because(fmt::format("Its traffic goes through {} at {}, though {} runs at {}.", slow->value.name,
                           FormatBitsPerSecond(*slow->value.bits_per_second), fast->value.name,
                           FormatBitsPerSecond(*fast->value.bits_per_second)))
      .Cite(use)
      .Cite(slow)
      .Cite(fast)
      .Fix("If the faster card joins the same hosts, name it on each:",
           Exports(ShellQuote(fast->value.name), !UsesNoNccl(run)));
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (run.hosts == 1) {
    const auto* path = run.facts.Find(EventKind::kVirtualInterfacePath);
    if (path != nullptr || FindUnreachable(run) != nullptr) {
      out.AddHarmless(&run, "The interface is a virtual one, but on one host it carries only the set-up.")
          .Cite(path)
          .Cite(FindUnreachable(run));
    }
    return;
  }
  if (!run.Trains()) CheckReach(study, run, out);
  if (run.SpansHosts() && !run.Failed() && run.FindTransport(TransportKind::kRdma, true) == nullptr)
    CheckSpeed(study, run, out);
}

std::string Describe(const InterfaceAddress& card) {
  const char* kind = IsLoopback(card.address)             ? ", loopback"
                     : IsLinkLocal(card.address)          ? ", link-local"
                     : IsVirtualInterface(card.interface) ? ", made for containers or virtual machines"
                     : IsVpnInterface(card.interface)     ? ", a VPN"
                                                          : "";
  return fmt::format("{} ({}{})", card.interface, card.address, kind);
}

void CheckProbedReach(const Probe& probe, const ProbedHosts& hosts, Findings& out) {
  for (const auto& [fault, caveat] :
       {std::pair{Fault::kUnreachable, ""},
        {Fault::kPartlyUnreachable, " It is not the first pick, but NCCL may send data by any."},
        {Fault::kUnreachableIfOld, " Only NCCL before 2.28 picks it, and the version here is not known."}}) {
    const std::vector<FaultyChoice> faults = hosts.With(fault);
    if (faults.empty()) continue;
    const auto& [host, library, choice] = faults[0];
    std::string summary = fmt::format("On {}, {} picks {}, which {} cannot reach.{}", host.name, NameOf(library),
                                      Describe(choice.culprit), probe.hosts[choice.failure->from].name, caveat);
    if (NameHosts(faults) != host.name) summary += fmt::format(" This holds for {}.", NameHosts(faults));
    FindingBuilder finding = AddFaultyChoices(
        hosts, faults, fault == Fault::kUnreachable,
        fmt::format("{} cannot connect: it picks an interface that the other hosts cannot reach.", NameOf(library)),
        summary, out);
    if (hosts.plans()[choice.failure->to].best) continue;
    finding.Cite(host.rendezvous_source)
        .Fix(host.IsBehindNat()
                 ? fmt::format("The others see {} as {}, through NAT. Start a container with --network=host, or join "
                               "the hosts by a VPN.",
                               host.name, host.seen_address)
                 : fmt::format("No address of {} is in reach of all the others. Put the hosts on one network.",
                               host.name));
  }
}

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  const ProbedHosts hosts(probe);
  CheckProbedReach(probe, hosts, out);
  if (const std::vector<FaultyChoice> faults = hosts.With(Fault::kSlower); !faults.empty()) {
    const auto& [host, library, choice] = faults[0];
    const InterfaceAddress& best = *hosts.plans()[&host - probe.hosts.data()].best;
    FindingBuilder finding = AddFaultyChoices(
        hosts, faults, true, fmt::format("{} would leave the faster network card unused.", NameOf(library)),
        fmt::format("On {}, it picks {} with {}, though the others reach {} with {}.", host.name,
                    Describe(choice.culprit), FormatBitsPerSecond(CardRate(probe, choice.culprit)), Describe(best),
                    FormatBitsPerSecond(CardRate(probe, best))),
        out);
    for (const Transfer& card : probe.cards) finding.OnlySlows().Cite(card.source);
  }
  for (const HostPlan& plan : hosts.plans()) {
    if (!plan.usable.empty() && IsVpnInterface(plan.best->interface))
      out.AddHarmless(nullptr,
                      "The hosts are joined by a VPN. It works, at the rate shown, and no other way is faster.")
          .Cite(plan.best->source);
  }
}

}  // namespace

Check WrongInterfaceCheck() {
  return {.explanation = kExplanation,
          .explains = {"firewall-blocked", "slow-network", "sharded-across-hosts", "stuck-rank", "socket-fallback"},
          .check_run = CheckRun,
          .check_probe = CheckProbe};
}

}  // namespace paceline
