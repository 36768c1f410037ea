#include "analysis/standstill.h"

#include <algorithm>
#include <csignal>

#include "base/python_frames.h"

namespace paceline {
namespace {

// A job that is ended after standing still for this long was hanging.
constexpr double kShortestHangSeconds = 10;

bool IsMember(const WatchedCall& call, int rank) {
  return call.members.empty() || std::ranges::find(call.members, rank) != call.members.end();
}

bool StandsInTorchDistributed(const WatchedRank& rank) {
  return rank.awaits_work ||
         (!rank.stack.empty() && ContainsAny(rank.stack[0], {"torch/distributed/", "torch/nn/parallel/"}));
}

// The rank at the other end of a send or a receive.
std::optional<int> PeerOf(const WatchedCall& call) {
  return call.name == "send" ? call.to : call.name == "recv" ? call.from : std::nullopt;
}

// Whether that backward began as many collectives as an earlier one, and so a whole exchange.
bool SentAsManyAsBefore(const WatchedRank& rank, const WatchedCall& backward) {
  const auto count = [](const WatchedCall& call) { return call.after.value_or(0) - call.before.value_or(0); };
  return count(backward) > 0 && std::ranges::any_of(rank.calls, [&](const WatchedCall& call) {
           return call.name == kExchangeCall && call.order < backward.order && count(call) == count(backward);
         });
}

// By its own doing or the kernel's, rather than the launcher's or the user's.
bool HasCrashed(const WatchedRank& rank) {
  const bool by_fault =
      rank.signal == SIGSEGV || rank.signal == SIGBUS || rank.signal == SIGILL || rank.signal == SIGFPE;
  return rank.life == Life::kEnded && (by_fault || (rank.signal == SIGKILL && rank.ended_first));
}

bool HasRaised(const WatchedRank& rank) { return LatestCall(rank) != nullptr && LatestCall(rank)->has_raised; }

bool WasToldToEnd(const WatchedRank& rank) {
  return rank.life == Life::kEnded && !rank.exit_code && rank.signal != SIGABRT && !HasCrashed(rank);
}

class Resolver {
 public:
  explicit Resolver(const std::vector<const Watch*>& watches) {
    int size = 0;
    bool is_declared = false;
    bool is_alive = false;
    bool was_cut_short = false;
    double idle = watches[0]->idle_seconds;
    for (const Watch* watch : watches) {
      is_declared |= watch->is_declared;
      idle = std::min(idle, watch->idle_seconds);
      has_ended_ &= !watch->is_stall;
      found_.was_interrupted |= watch->was_interrupted;
      found_.launches.insert(watch->launch);
      for (const WatchedRank& rank : watch->ranks) {
        size = std::max(size, rank.group_size);
        if (rank.rank >= 0) found_.ranks[rank.rank] = &rank;
        if (rank.rank < 0) found_.launchers.push_back(&rank);
        is_alive |= rank.life != Life::kEnded;
        was_cut_short |= rank.exit_code != 0;
      }
    }
    for (int rank = 0; rank < size; ++rank) {
      if (!found_.ranks.contains(rank)) found_.unheard.insert(rank);
    }
    found_.idle_seconds = idle;
    found_.is_hang = is_declared && is_alive;
    stood_still_ = found_.is_hang || (has_ended_ && idle >= kShortestHangSeconds && was_cut_short);
  }

  std::optional<Standstill> Resolve() && {
    // A job that is interrupted while it runs is caught anywhere.
    if (found_.was_interrupted && !stood_still_) return std::nullopt;
    FindWaits();
    FindMismatch();
    FindSkippedExchanges();
    if (found_.mismatch.empty() && found_.skipped_exchange.empty()) FindCulprits();
    if (!found_.is_hang && found_.culprits.empty() && found_.mismatch.empty() && found_.skipped_exchange.empty())
      return std::nullopt;
    // The user may have given up on work that would have ended.
    found_.is_certain &= found_.is_hang || !found_.was_interrupted;
    for (const int culprit : found_.culprits) found_.waits.erase(culprit);
    return std::move(found_);
  }

 private:
  // Whether the member has yet to make this call.
  static bool IsBehind(const WatchedRank& member, const WatchedCall& call, int caller) {
    const WatchedCall* latest = LatestCall(member);
    const bool is_in_pair = latest != nullptr && latest->is_inside && PeerOf(*latest);
    if (PeerOf(call)) {
      // One that receives from any rank, or has left the call to run, may be the other end.
      const bool may_match = is_in_pair ? PeerOf(*latest) == caller && latest->name != call.name
                             : latest != nullptr && latest->is_inside ? latest->name == "recv"
                                                                      : member.awaits_work;
      return call.is_inside && PeerOf(call) == member.rank && !may_match;
    }
    if (is_in_pair && call.is_inside) return true;
    if (!call.before || (!call.is_inside && !(call.after > call.before))) return false;
    const WatchedCall* own = LatestCall(member, &call.group);
    return own == nullptr || (!own->is_inside && own->after && own->after <= call.before);
  }

  // NCCL's calls return at once, so a rank may be some way past the one that it waits for.
  void FindWaits() {
    for (const auto& [rank, own] : found_.ranks) {
      const WatchedCall* first_unmatched = nullptr;
      for (const WatchedCall& call : own->calls) {
        if (!call.is_inside && !call.is_async && own->backend == "gloo") continue;
        for (const auto& [other, member] : found_.ranks) {
          if (other == rank || !IsMember(call, other) || !IsBehind(*member, call, rank)) continue;
          behind_.insert(other);
          if (first_unmatched == nullptr || call.order < first_unmatched->order) first_unmatched = &call;
        }
      }
      const WatchedCall* latest = LatestCall(*own);
      const WatchedCall* wait = latest != nullptr && latest->is_inside ? latest : first_unmatched;
      if (wait != nullptr || StandsInTorchDistributed(*own)) found_.waits[rank] = wait;
    }
  }

  void FindMismatch() {
    std::map<std::pair<double, std::string>, decltype(found_.mismatch)> places;
    for (const auto& [rank, own] : found_.ranks) {
      for (const WatchedCall& call : own->calls) {
        // One backward may stand for many collectives, which a rank under join() answers singly.
        const bool counts =
            call.name == kExchangeCall ? call.is_inside && behind_.empty() : call.is_inside || call.after > call.before;
        if (call.before && counts) places[{*call.before, call.group}][Describe(call)].emplace_back(rank, &call);
      }
    }
    for (auto& [place, calls] : places) {
      const auto is_stuck = [&](const auto& entry) {
        return std::ranges::any_of(entry.second, [&](const auto& caller) {
          return caller.second->is_inside || (stood_still_ && found_.ranks.at(caller.first)->backend != "gloo");
        });
      };
      if (calls.size() < 2 || std::ranges::none_of(calls, is_stuck)) continue;

      found_.mismatch = std::move(calls);
      return;
    }
  }

  // On gloo a backward ends only with its exchange, unless DDP never got all of the gradients.
  void FindSkippedExchanges() {
    // A rank that is stopped or dies may do so between its exchange and the end of its backward.
    if (!found_.is_hang ||
        std::ranges::any_of(found_.ranks, [](const auto& entry) { return entry.second->life != Life::kRunning; }))
      return;
    for (const auto& [waiter, call] : found_.waits) {
      const WatchedRank& waiting = *found_.ranks.at(waiter);
      if (call == nullptr || call->name != kExchangeCall || waiting.backend != "gloo" ||
          (!waiting.stack.empty() && IsUsersFrame(waiting.stack[0])))
        continue;
      for (const auto& [rank, own] : found_.ranks) {
        const auto is_same = [awaited = call, maker = own](const WatchedCall& made) {
          return made.name == kExchangeCall && !made.is_inside && made.before && made.before == awaited->before &&
                 made.group == awaited->group && !SentAsManyAsBefore(*maker, made);
        };
        if (own->backwards == waiting.backwards && std::ranges::any_of(own->calls, is_same))
          found_.skipped_exchange.insert(rank);
      }
    }
  }

  template <typename Predicate>
  bool Blame(Predicate is_culprit) {
    for (const auto& [rank, own] : found_.ranks) {
      if (is_culprit(rank, *own)) found_.culprits.insert(rank);
    }
    return !found_.culprits.empty();
  }

  void FindCulprits() {
    const auto waits = [&](int rank) { return found_.waits.contains(rank); };
    if (found_.ranks.size() + found_.unheard.size() < 2) return;
    const bool was_missed =
        std::ranges::any_of(found_.ranks, [](const auto& entry) { return HasRaised(*entry.second); });
    // Its parent may have collected its status before we could read it.
    const auto has_vanished = [&](const WatchedRank& own) {
      return own.ended_first && !own.exit_code && own.signal == 0 && !HasRaised(own) && (was_missed || found_.is_hang);
    };
    if (Blame([&](int, const WatchedRank& own) {
          return HasCrashed(own) || has_vanished(own) || own.life == Life::kStopped;
        })) {
      if (found_.culprits.size() == found_.ranks.size() && found_.unheard.empty()) found_.culprits.clear();
      return;
    }
    if (!stood_still_) {
      // It left on its own, and the others then failed in a collective or were ended by the launcher.
      const bool were_ended =
          std::ranges::any_of(found_.ranks, [](const auto& entry) { return !entry.second->exit_code; });
      Blame([&](int rank, const WatchedRank& own) {
        const bool has_failed = own.exit_code > 0 && own.ended_first;
        return own.life == Life::kEnded && !WasToldToEnd(own) && !waits(rank) &&
               (has_failed ? was_missed || were_ended : was_missed && behind_.contains(rank));
      });
      return;
    }
    if (Blame([&](int rank, const auto&) { return behind_.contains(rank) && !waits(rank); }) || !found_.is_hang) return;
    if (found_.waits.empty()) {
      // Under NCCL and --compress no count shows who is ahead but that of the steps.
      double most = 0;
      for (const auto& [rank, own] : found_.ranks) most = std::max(most, own->backwards);
      found_.is_certain = false;
      Blame([&](int, const WatchedRank& own) { return own.backwards < most && own.backend == "nccl"; });
      return;
    }
    // A rank that waits for its GPU looks like one that is busy.
    found_.is_certain = std::ranges::none_of(found_.ranks, [](const auto& e) { return e.second->backend == "nccl"; });
    if (Blame([&](int rank, const auto&) { return !waits(rank); })) return;
    // In a hook or an autograd function of the user's.
    if (Blame([](int, const WatchedRank& own) { return !own.stack.empty() && IsUsersFrame(own.stack[0]); }) &&
        found_.culprits.size() < found_.ranks.size())
      return;
    found_.culprits = found_.unheard;
    found_.is_certain = false;
    // No count shows who has yet to call new_group.
    const auto makes_group = [](const auto& wait) {
      return wait.second != nullptr && wait.second->name == "new_group";
    };
    found_.is_circle = found_.unheard.empty() &&
                       (behind_.size() > 1 || (!behind_.empty() && std::ranges::any_of(found_.waits, makes_group)));
  }

  Standstill found_;
  std::set<int> behind_;
  bool has_ended_ = true;

  bool stood_still_ = false;
};

}  // namespace

const WatchedCall* LatestCall(const WatchedRank& rank, const std::string* group) {
  const WatchedCall* latest = nullptr;
  for (const WatchedCall& call : rank.calls) {
    if ((group == nullptr || call.group == *group) && (latest == nullptr || call.order > latest->order)) latest = &call;
  }
  return latest;
}

std::vector<Standstill> FindStandstills(const Facts& run) {
  std::vector<const Watch*> watches;
  for (const Fact<SharedWatch>& fact : run.Of<SharedWatch>()) watches.push_back(fact.value.get());
  std::vector<Standstill> standstills;
  if (watches.empty()) return standstills;
  if (std::optional<Standstill> found = Resolver(watches).Resolve()) standstills.push_back(std::move(*found));
  return standstills;
}

}  // namespace paceline
