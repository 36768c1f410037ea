#include "analysis/interface_plan.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/network_names.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr size_t kMostAddressesTried = 16;
constexpr double kMuchFasterCard = 1.8;
constexpr double kSlowLinkShare = 0.6;
// Beyond this, one TCP stream measures the CPU as much as the link.
constexpr double kFastestComparedRate = 5e9;

// Empty if the version is not known.
std::optional<bool> HasRecentNccl(const ProbedHost& host) {
  const auto version = host.versions.find("NCCL");
  if (version == host.versions.end()) return std::nullopt;
  return CompareVersions(version->second.value, "2.28") >= 0;
}

class Planner {
 public:
  Planner(const Probe& probe, size_t position) : probe_(probe), host_(probe.hosts[position]) {
    for (const Reach& reach : probe.reaches) {
      if (reach.to != position) continue;
      const Reach*& worst = reaches_[reach.address];
      if (worst == nullptr || worst->result == Contact::kOk) worst = &reach;
    }
  }

  HostPlan Plan() && {
    const HostNetwork& network = host_.network;
    plan_.choices[0].picks = network.NcclPicks(HasRecentNccl(host_).value_or(true));
    plan_.choices[1].picks = network.GlooPicks();
    for (const InterfaceAddress& entry : network.addresses) {
      const bool is_new =
          std::ranges::find(plan_.usable, entry.interface, &InterfaceAddress::interface) == plan_.usable.end();
      if (is_new && reaches_.contains(entry.address) && FailureAt(entry.address) == nullptr)
        plan_.usable.push_back(entry);
    }
    ChooseBest();
    for (const Library library : kLibraries) Judge(library, plan_.choices[static_cast<size_t>(library)]);
    if (!plan_.usable.empty() && !is_firewall_in_the_way_) plan_.firewall = nullptr;
    return std::move(plan_);
  }

 private:
  const Reach* FailureAt(const std::string& address) const {
    const auto reach = reaches_.find(address);
    return reach == reaches_.end() || reach->second->result == Contact::kOk ? nullptr : reach->second;
  }

  bool IsMuchFaster(const InterfaceAddress& a, const InterfaceAddress& b) const {
    const double slower = CardRate(probe_, b);
    if (slower >= kFastestComparedRate) return b.megabits > 0 && a.megabits >= kMuchFasterCard * b.megabits;
    return slower > 0 && CardRate(probe_, a) >= kMuchFasterCard * slower;
  }

  // What the job would use anyway, or else the address of the rendezvous, unless another is much faster.
  void ChooseBest() {
    const Reach* blocked = FailureAt(host_.path_address);
    if (blocked != nullptr && !host_.IsBehindNat() && blocked->result != Contact::kRoute &&
        blocked->result != Contact::kOwn)
      plan_.firewall = blocked;
    const Library main = UseOf(probe_, Library::kOfGloo) == Use::kLikely ? Library::kOfGloo : Library::kOfNccl;
    const auto preference = [&](const InterfaceAddress& entry) {
      const std::vector<InterfaceAddress>& picks = plan_[main].picks;
      return std::tuple(std::ranges::find(picks, entry.address, &InterfaceAddress::address) != picks.end(),
                        entry.address == host_.path_address, !IsVpnInterface(entry.interface));
    };
    if (!plan_.usable.empty()) plan_.best = *std::ranges::max_element(plan_.usable, {}, preference);
    for (const InterfaceAddress& entry : plan_.usable) {
      if (IsMuchFaster(entry, *plan_.best)) plan_.best = entry;
    }
    const InterfaceAddress* path = host_.network.Find(host_.path_address);
    if (!plan_.best && path != nullptr && plan_.firewall != nullptr) plan_.best = *path;
    if (!reaches_.empty()) return;
    for (const InterfaceAddress& entry : host_.network.addresses) {
      if (!plan_.best && entry.is_running && !IsVirtualInterface(entry.interface) && !IsLinkLocal(entry.address))
        plan_.best = entry;
    }
  }

  // The first pick that is unreachable for any reason but the firewall.
  bool FindUnreachable(const std::vector<InterfaceAddress>& picks, Choice& choice) {
    for (const InterfaceAddress& pick : picks) {
      const Reach* failure = FailureAt(pick.address);
      if (failure == nullptr || failure == plan_.firewall) continue;
      choice.culprit = pick;
      choice.failure = failure;
      return true;
    }
    return false;
  }

  void Judge(Library library, Choice& choice) {
    const std::vector<InterfaceAddress>& picks = choice.picks;
    if (picks.empty()) {
      if (!host_.network.addresses.empty()) choice.fault = Fault::kMissing;
      return;
    }
    is_firewall_in_the_way_ |= UseOf(probe_, library) == Use::kLikely && picks[0].address == host_.path_address;
    const bool is_nccl = library == Library::kOfNccl;
    if (FindUnreachable(picks, choice)) {
      const bool by_name = !is_nccl && host_.network.Variable(VariableOf(library)).empty();
      choice.fault = by_name && IsLoopback(choice.culprit.address)           ? Fault::kLoopbackName
                     : is_nccl && choice.culprit.address != picks[0].address ? Fault::kPartlyUnreachable
                                                                             : Fault::kUnreachable;
    } else if (is_nccl && !HasRecentNccl(host_) && FindUnreachable(host_.network.NcclPicks(false), choice)) {
      choice.fault = Fault::kUnreachableIfOld;
    } else if (plan_.best &&
               std::ranges::all_of(picks, [&](const auto& pick) { return IsMuchFaster(*plan_.best, pick); })) {
      choice.fault = Fault::kSlower;
      choice.culprit = picks[0];
    }
  }

  const Probe& probe_;
  const ProbedHost& host_;
  std::map<std::string, const Reach*> reaches_;  // By address: a failure, if there was one.
  HostPlan plan_;
  bool is_firewall_in_the_way_ = false;
};

// Of each two ranks, gloo has the one with the higher address dial the other. So one host may get away with an address
// that is out of reach, such as 127.0.1.1 among 10.x.x.x.
void NoteWhomGlooNeverDials(std::vector<HostPlan>& plans) {
  for (HostPlan& plan : plans) {
    Choice& own = plan.choices[static_cast<size_t>(Library::kOfGloo)];
    const auto is_dialled = [&](const HostPlan& other) {
      const Choice& theirs = other[Library::kOfGloo];
      return &other == &plan || (theirs.failure == nullptr && other.firewall == nullptr && theirs.picks.size() == 1 &&
                                 IsHigherAddress(own.picks[0].address, theirs.picks[0].address));
    };
    own.is_never_dialled = own.picks.size() == 1 && std::ranges::all_of(plans, is_dialled);
  }
}

// NCCL keeps those of its cards that work, since it can use several at once.
std::vector<InterfaceAddress> RemedyFor(const HostPlan& plan, Library library) {
  std::vector<InterfaceAddress> kept = plan[library].picks;
  std::erase_if(kept, [&](const InterfaceAddress& pick) {
    return std::ranges::find(plan.usable, pick.address, &InterfaceAddress::address) == plan.usable.end();
  });
  const bool has_best = std::ranges::find(kept, plan.best->address, &InterfaceAddress::address) != kept.end();
  return library == Library::kOfNccl && has_best ? kept : std::vector{*plan.best};
}

}  // namespace

Use UseOf(const Probe& probe, Library library) {
  if (!probe.backend.empty()) return probe.backend == Lower(NameOf(library)) ? Use::kLikely : Use::kUnused;
  const bool has_gpus = std::ranges::none_of(probe.hosts, [](const ProbedHost& host) { return host.gpus.empty(); });
  return library == Library::kOfGloo && has_gpus ? Use::kUnlikely : Use::kLikely;
}

std::vector<std::string> AddressesToTry(const ProbedHost& host) {
  std::vector<std::string> addresses;
  const auto add = [&](const std::string& address) {
    if (!address.empty() && addresses.size() < kMostAddressesTried &&
        std::ranges::find(addresses, address) == addresses.end())
      addresses.push_back(address);
  };
  add(host.path_address);
  const HostNetwork& network = host.network;
  for (const auto& picks : {network.GlooPicks(), network.NcclPicks(true), network.NcclPicks(false)}) {
    for (const InterfaceAddress& pick : picks) add(pick.address);
  }
  std::set<std::string> seen;
  for (const InterfaceAddress& entry : network.addresses) {
    if (seen.insert(entry.interface).second && !IsLoopback(entry.address) && !IsLinkLocal(entry.address))
      add(entry.address);
  }
  return addresses;
}

double CardRate(const Probe& probe, const InterfaceAddress& address) {
  double rate = 0;
  for (const Transfer& card : probe.cards) {
    if (card.address == address.address) return card.bits_per_second;
    const InterfaceAddress* other = probe.hosts[card.to].network.Find(card.address);
    if (other != nullptr && other->network == address.network) rate = std::max(rate, card.bits_per_second);
  }
  return rate;
}

std::vector<HostPlan> PlanInterfaces(const Probe& probe) {
  std::vector<HostPlan> plans;
  for (size_t i = 0; i < probe.hosts.size(); ++i) plans.push_back(Planner(probe, i).Plan());
  NoteWhomGlooNeverDials(plans);
  const bool needs_p2p_off = !IsOneOf(TrialResult(probe, false), {"", "ok"}) && TrialResult(probe, true) == "ok";
  // All hosts get a setting that one needs, so that they end up on one network.
  for (const Library library : kLibraries) {
    const bool is_needed = UseOf(probe, library) != Use::kUnused && std::ranges::any_of(plans, [&](const auto& plan) {
                             return plan[library].fault != Fault::kNone;
                           });
    for (size_t i = 0; is_needed && i < plans.size(); ++i) {
      if (plans[i].best)
        plans[i].settings[VariableOf(library)] = probe.hosts[i].network.ValueFor(library, RemedyFor(plans[i], library));
    }
  }
  for (HostPlan& plan : plans) {
    if (needs_p2p_off) plan.settings["NCCL_P2P_DISABLE"] = "1";
  }
  return plans;
}

bool HasJoined(const Probe& probe) {
  std::set<int> indices;
  for (const ProbedHost& host : probe.hosts) {
    if (host.rendezvous != Contact::kOk || host.expected_hosts != probe.expected_hosts ||
        !indices.insert(host.index).second)
      return false;
  }
  return std::ssize(indices) == probe.expected_hosts;
}

std::string TrialResult(const Probe& probe, bool has_p2p_off) {
  std::string result;
  for (const ProbedHost& host : probe.hosts) {
    for (const Trial& trial : host.trials) {
      // The others hang because one has failed.
      if (trial.has_p2p_off == has_p2p_off && (IsOneOf(result, {"", "ok"}) || trial.result == "failed"))
        result = trial.result;
    }
  }
  return result;
}

std::pair<std::vector<const Transfer*>, double> SlowLinks(const Probe& probe) {
  std::vector<const Transfer*> links;
  for (const Transfer& link : probe.links) links.push_back(&link);
  if (links.empty()) return {};
  std::ranges::sort(links, {}, &Transfer::bits_per_second);
  // One slow host of three has four of the six links.
  const double usual = links[links.size() * 4 / 5]->bits_per_second;
  std::erase_if(links, [&](const Transfer* link) {
    return link->bits_per_second >= kSlowLinkShare * std::min(usual, kFastestComparedRate);
  });
  return {links, usual};
}

}  // namespace paceline
