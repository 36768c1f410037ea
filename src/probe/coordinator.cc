#include "probe/coordinator.h"

#include <algorithm>

#include "analysis/interface_plan.h"
#include "control/secrets.h"
#include "probe/probe_group.h"
#include "probe/schedule.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

constexpr auto kShortWait = 15s;
constexpr auto kTransferWait = 25s;
constexpr size_t kMostHostsReached = 15;  // By each one.
constexpr size_t kMostCards = 8;
constexpr size_t kMostRepeats = 6;

// Decides what is measured next, from what is known so far.
class Coordinator {
 public:
  Coordinator(const ProbeOptions& options, ProbeGroup& group)
      : options_(options), group_(group), probe_(group.probe()) {}

  void Run() {
    group_.Ask(kShortWait, [](size_t) { return Records{{"survey"}}; });
    if (group_.size() > 1) {
      options_.tell("Trying the interfaces and measuring the links.");
      TryInterfaces();
      MeasureCards();
      MeasureLinks();
    }
    if (group_.size() == 1 && options_.hosts > 1) return;
    if (options_.uses_torch) options_.tell("Trying torch.");
    group_.Ask(kLongestTorchStart + kShortWait, [](size_t) { return Records{{"torch"}}; });
    if (!CanAllReduce()) return;
    AllReduce(false);
    const bool shares_host =
        std::ranges::any_of(probe_.hosts, [&](const ProbedHost& host) { return RanksOn(host) > 1; });
    if (TrialResult(probe_, false) == "ok" || Backend() != "nccl" || !shares_host) return;
    options_.tell("The all-reduce did not finish. Trying it with P2P off.");
    AllReduce(true);
  }

 private:
  Record Towards(const char* word, size_t host, const std::string& address) const {
    return Record{word}.Add("to", probe_.hosts[host].name).Add("address", address).Add("port", group_.PortOf(host));
  }

  void TryInterfaces() {
    const std::string key = RandomName(32);
    group_.Ask(kShortWait, [&](size_t host) {
      return Records{Record{"listen"}.Add("name", probe_.hosts[host].name).Add("key", key)};
    });
    group_.Ask(kShortWait, [&](size_t host) {
      Records order = {{"reach"}};
      for (size_t step = 1; step <= std::min(group_.size() - 1, kMostHostsReached); ++step) {
        const size_t to = (host + step) % group_.size();
        for (const std::string& address :
             group_.IsLost(to) ? std::vector<std::string>() : AddressesToTry(probe_.hosts[to]))
          order.push_back(Towards("address", to, address).Add("machine", probe_.hosts[to].machine));
      }
      return order;
    });
  }

  void MeasureCards() {
    const std::vector<HostPlan> plans = PlanInterfaces(probe_);
    size_t measured = 0;
    for (size_t to = 0; to < group_.size(); ++to) {
      const size_t from = (to + 1) % group_.size();
      const std::vector<InterfaceAddress>& cards = plans[to].usable;
      if (cards.size() < 2 || probe_.hosts[from].machine == probe_.hosts[to].machine) continue;
      for (size_t i = 0; i < cards.size() && measured < kMostCards; ++i, ++measured) {
        group_.Ask(kTransferWait, [&](size_t host) {
          return host == from ? Records{Towards("card", to, cards[i].address)} : Records();
        });
      }
    }
  }

  void MeasureRound(const Round& round, const std::vector<HostPlan>& plans) {
    group_.Ask(kTransferWait, [&](size_t host) {
      const auto pair = std::ranges::find(round, host, &Round::value_type::first);
      if (pair == round.end() || plans[pair->second].usable.empty() || group_.IsLost(pair->second)) return Records();
      return Records{
          Towards("link", pair->second, plans[pair->second].best->address).Add("alone", round.size() == 1 ? 1 : 0)};
    });
  }

  void MeasureLinks() {
    const std::vector<HostPlan> plans = PlanInterfaces(probe_);
    for (const Round& round : ScheduleLinks(group_.size())) MeasureRound(round, plans);
    // Measure slow links again alone: other traffic may have disturbed them.
    Round slow;
    for (const Transfer* link : SlowLinks(probe_).first) slow.emplace_back(link->from, link->to);
    for (size_t i = 0; i < std::min(slow.size(), kMostRepeats); ++i) MeasureRound({slow[i]}, plans);
  }

  std::string Backend() const {
    if (!probe_.backend.empty()) return probe_.backend;
    const auto has_gpus = [](const ProbedHost& host) { return host.devices > 0 || !host.gpus.empty(); };
    return std::ranges::all_of(probe_.hosts, has_gpus) ? "nccl" : "gloo";
  }

  int RanksOn(const ProbedHost& host) const {
    const int wanted = std::clamp(host.ranks, group_.size() == 1 ? 2 : 1, kMostTrialRanks);
    return Backend() == "nccl" ? std::min(wanted, host.devices) : wanted;
  }

  // False if a fault that was already found would make the all-reduce fail.
  bool CanAllReduce() const {
    const std::vector<HostPlan> plans = PlanInterfaces(probe_);
    for (size_t i = 0; i < plans.size(); ++i) {
      const ProbedHost& host = probe_.hosts[i];
      if (!host.untried.empty() || RanksOn(host) < (group_.size() == 1 ? 2 : 1)) return false;
      if (group_.size() > 1 && (plans[i].usable.empty() || plans[i].firewall != nullptr)) return false;
    }
    return HasJoined(probe_) && std::ranges::none_of(probe_.links, &Transfer::needs_small_packets);
  }

  void AllReduce(bool has_p2p_off) {
    std::vector<int> firsts = {0};
    for (const ProbedHost& host : probe_.hosts) firsts.push_back(firsts.back() + RanksOn(host));
    const std::string master = group_.size() == 1 ? "127.0.0.1" : PlanInterfaces(probe_)[0].best->address;
    const int port = Listener().port();
    group_.Ask(kLongestTorchStart + options_.timeout + kShortWait, [&](size_t host) {
      Records order = group_.records();
      order.insert(order.begin(), Record{"trial"}
                                      .Add("name", probe_.hosts[host].name)
                                      .Add("backend", Backend())
                                      .Add("p2p_off", has_p2p_off ? 1 : 0)
                                      .Add("master", master)
                                      .Add("port", port)
                                      .Add("size", firsts.back())
                                      .Add("first", firsts[host])
                                      .Add("ranks", firsts[host + 1] - firsts[host]));
      return order;
    });
  }

  const ProbeOptions& options_;
  ProbeGroup& group_;
  const Probe& probe_;
};

}  // namespace

std::string RunProbe(const ProbeOptions& options) {
  Rendezvous rendezvous = RunRendezvous(options);
  if (rendezvous.coordinator) {
    if (const std::optional<Records> result = Follow(options, *rendezvous.coordinator)) return FormatRecords(*result);
    rendezvous = {Contact::kLost, rendezvous.master_address};
  }
  const bool is_lost = rendezvous.result == Contact::kLost;
  ProbeGroup group(options, std::move(rendezvous));
  if (!is_lost) Coordinator(options, group).Run();
  group.SendResult();
  return FormatRecords(group.records());
}

}  // namespace paceline
