#include "probe/conductor.h"

#include <algorithm>

#include "analysis/interface_plan.h"
#include "control/secrets.h"
#include "probe/party.h"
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
class Conductor {
 public:
  Conductor(const ProbeOptions& options, Party& party) : options_(options), party_(party), probe_(party.probe()) {}

  void Conduct() {
    party_.Ask(kShortWait, [](size_t) { return Records{{"survey"}}; });
    if (party_.size() > 1) {
      options_.tell("Trying the interfaces and measuring the links.");
      TryInterfaces();
      MeasureCards();
      MeasureLinks();
    }
    if (party_.size() == 1 && options_.hosts > 1) return;
    if (options_.uses_torch) options_.tell("Trying torch.");
    party_.Ask(kLongestTorchStart + kShortWait, [](size_t) { return Records{{"torch"}}; });
    if (!CanAllReduce()) return;
    AllReduce(false);
    const bool shares_host =
        std::ranges::any_of(probe_.hosts, [&](const ProbedHost& host) { return RanksOn(host) > 1; });
    if (TrialResult(probe_, false) == "ok" || Backend() != "nccl" || !shares_host) return;
    options_.tell("The all-reduce did not end. Trying it with P2P off.");
    AllReduce(true);
  }

 private:
  Record Towards(const char* word, size_t host, const std::string& address) const {
    return Record{word}.Add("to", probe_.hosts[host].name).Add("address", address).Add("port", party_.PortOf(host));
  }

  void TryInterfaces() {
    const std::string key = RandomName(32);
    party_.Ask(kShortWait, [&](size_t host) {
      return Records{Record{"listen"}.Add("name", probe_.hosts[host].name).Add("key", key)};
    });
    party_.Ask(kShortWait, [&](size_t host) {
      Records order = {{"reach"}};
      for (size_t step = 1; step <= std::min(party_.size() - 1, kMostHostsReached); ++step) {
        const size_t to = (host + step) % party_.size();
        for (const std::string& address :
             party_.IsLost(to) ? std::vector<std::string>() : AddressesToTry(probe_.hosts[to]))
          order.push_back(Towards("address", to, address).Add("machine", probe_.hosts[to].machine));
      }
      return order;
    });
  }

  void MeasureCards() {
    const std::vector<HostPlan> plans = PlanInterfaces(probe_);
    size_t measured = 0;
    for (size_t to = 0; to < party_.size(); ++to) {
      const size_t from = (to + 1) % party_.size();
      const std::vector<InterfaceAddress>& cards = plans[to].usable;
      if (cards.size() < 2 || probe_.hosts[from].machine == probe_.hosts[to].machine) continue;
      for (size_t i = 0; i < cards.size() && measured < kMostCards; ++i, ++measured) {
        party_.Ask(kTransferWait, [&](size_t host) {
          return host == from ? Records{Towards("card", to, cards[i].address)} : Records();
        });
      }
    }
  }

  void MeasureRound(const Round& round, const std::vector<HostPlan>& plans) {
    party_.Ask(kTransferWait, [&](size_t host) {
      const auto pair = std::ranges::find(round, host, &Round::value_type::first);
      if (pair == round.end() || plans[pair->second].usable.empty() || party_.IsLost(pair->second)) return Records();
      return Records{
          Towards("link", pair->second, plans[pair->second].best->address).Add("alone", round.size() == 1 ? 1 : 0)};
    });
  }

  void MeasureLinks() {
    const std::vector<HostPlan> plans = PlanInterfaces(probe_);
    for (const Round& round : ScheduleLinks(party_.size())) MeasureRound(round, plans);
    // What looks slow may only have been disturbed.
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
    const int wanted = std::clamp(host.ranks, party_.size() == 1 ? 2 : 1, kMostTrialRanks);
    return Backend() == "nccl" ? std::min(wanted, host.devices) : wanted;
  }

  // Not where it is sure to fail, for a reason that is known already.
  bool CanAllReduce() const {
    const std::vector<HostPlan> plans = PlanInterfaces(probe_);
    for (size_t i = 0; i < plans.size(); ++i) {
      const ProbedHost& host = probe_.hosts[i];
      if (!host.untried.empty() || RanksOn(host) < (party_.size() == 1 ? 2 : 1)) return false;
      if (party_.size() > 1 && (plans[i].usable.empty() || plans[i].firewall != nullptr)) return false;
    }
    return HasMet(probe_) && std::ranges::none_of(probe_.links, &Transfer::needs_small_packets);
  }

  void AllReduce(bool has_p2p_off) {
    std::vector<int> firsts = {0};
    for (const ProbedHost& host : probe_.hosts) firsts.push_back(firsts.back() + RanksOn(host));
    const std::string master = party_.size() == 1 ? "127.0.0.1" : PlanInterfaces(probe_)[0].best->address;
    const int port = Listener().port();
    party_.Ask(kLongestTorchStart + options_.timeout + kShortWait, [&](size_t host) {
      Records order = party_.records();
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
  Party& party_;
  const Probe& probe_;
};

}  // namespace

std::string RunProbe(const ProbeOptions& options) {
  Meeting meeting = Meet(options);
  if (meeting.leader) {
    if (const std::optional<Records> result = Follow(options, *meeting.leader)) return FormatRecords(*result);
    meeting = {Contact::kLost, meeting.master_address};
  }
  const bool is_lost = meeting.result == Contact::kLost;
  Party party(options, std::move(meeting));
  if (!is_lost) Conductor(options, party).Conduct();
  party.Dismiss();
  return FormatRecords(party.records());
}

}  // namespace paceline
