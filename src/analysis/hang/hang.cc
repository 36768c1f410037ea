#include "analysis/hang/hang.h"

#include <algorithm>
#include <csignal>

#include "analysis/hang/snapshots.h"
#include "analysis/hang/wait_graph.h"
#include "base/python_frames.h"
#include "base/text.h"

namespace paceline {
namespace {

// By its own doing or the kernel's, rather than the launcher's or the user's.
bool HasCrashed(const RankState& rank) {
  const bool by_fault =
      rank.signal == SIGSEGV || rank.signal == SIGBUS || rank.signal == SIGILL || rank.signal == SIGFPE;
  return rank.life == Life::kEnded && (by_fault || (rank.signal == SIGKILL && rank.ended_first));
}

bool HasRaised(const RankState& rank) {
  return rank.LatestCall() != nullptr && rank.LatestCall()->state == CallState::kRaised;
}

bool WasToldToEnd(const RankState& rank) {
  return rank.life == Life::kEnded && !rank.exit_code && rank.signal != SIGABRT && !HasCrashed(rank);
}

bool IsInUsersCode(const RankState& rank) { return !rank.stack.empty() && IsUsersFrame(rank.stack[0]); }

// Whether that backward began as many collectives as an earlier one, and so a whole exchange.
bool SentAsManyAsBefore(const RankState& rank, const Call& backward) {
  return backward.count > 0 && std::any_of(rank.calls.data(), &backward, [&](const Call& call) {
           return call.operation == kExchangeCall && call.count == backward.count;
         });
}

class HangFinder {
 public:
  explicit HangFinder(Hang& hang) : hang_(hang), graph_(hang) {}

  void Find() {
    FindMismatch();
    FindSkippedExchanges();
    if (!hang_.IsExplained() && hang_.ranks.size() + hang_.unheard.size() > 1) FindCulprits();
    // The user may have given up on work that would have ended.
    hang_.is_certain &= hang_.is_live || !hang_.was_interrupted;
    for (const auto& [rank, call] : graph_.waits()) {
      if (!hang_.culprits.contains(rank)) hang_.waits[rank] = call == nullptr ? std::nullopt : std::optional(*call);
    }
    hang_.nearest_wait = graph_.FindNearestWait(hang_.culprits);
  }

 private:
  bool Waits(int rank) const { return graph_.waits().contains(rank); }
  bool IsAwaited(int rank) const { return graph_.awaited().contains(rank); }

  template <typename Predicate>
  bool AnyRank(Predicate holds) const {
    return std::ranges::any_of(hang_.ranks, [&](const auto& entry) { return holds(entry.second); });
  }

  template <typename Predicate>
  bool Blame(Predicate is_culprit) {
    for (const auto& [rank, state] : hang_.ranks) {
      if (is_culprit(state)) hang_.culprits.insert(rank);
    }
    return !hang_.culprits.empty();
  }

  void FindMismatch() {
    const bool is_one_behind = AnyRank([&](const RankState& state) { return IsAwaited(state.rank); });
    using Callers = std::map<std::string, std::vector<std::pair<int, const Call*>>>;
    std::map<std::pair<int64_t, std::string_view>, Callers> places;
    for (const auto& [rank, state] : hang_.ranks) {
      std::map<std::pair<int64_t, std::string_view>, const Call*> own;
      for (const Call& call : state.calls) {
        // One backward may stand for many collectives, which a rank under join() answers singly.
        const bool counts =
            call.operation == kExchangeCall ? call.Blocks() && !is_one_behind : call.Blocks() || call.count > 0;
        if (!counts || !call.sequence || call.operation.empty() || call.IsPointToPoint()) continue;
        // Coalesced calls share one number.
        const auto [place, is_new] = own.try_emplace({*call.sequence, call.group}, &call);
        if (!is_new || Contains(call.operation, "coalesced")) place->second = nullptr;
      }
      for (const auto& [place, call] : own) {
        if (call != nullptr) places[place][SignatureOf(*call)].emplace_back(rank, call);
      }
    }
    const auto is_stuck = [&](const std::pair<int, const Call*>& caller) {
      return hang_.has_backend_names || caller.second->Blocks() ||
             (hang_.has_hung && caller.second->state == CallState::kReturned);
    };
    for (const auto& [place, callers] : places) {
      if (callers.size() < 2 ||
          std::ranges::none_of(callers, [&](const auto& alike) { return std::ranges::any_of(alike.second, is_stuck); }))
        continue;
      for (const auto& [signature, alike] : callers) {
        for (const auto& [rank, call] : alike) hang_.mismatch[signature].push_back({rank, *call});
      }
      return;
    }
  }

  // On gloo a backward ends only with its exchange, unless DDP never got all of the gradients.
  void FindSkippedExchanges() {
    // A rank that is stopped or dies may do so between its exchange and the end of its backward.
    if (!hang_.is_live || AnyRank([](const RankState& state) { return state.life != Life::kRunning; })) return;
    std::set<std::tuple<double, std::string_view, int64_t>> awaited;
    for (const auto& [rank, call] : graph_.waits()) {
      const RankState& state = hang_.ranks.at(rank);
      if (call != nullptr && call->operation == kExchangeCall && call->sequence && state.backend == "gloo" &&
          !IsInUsersCode(state))
        awaited.emplace(state.backwards, call->group, *call->sequence);
    }
    for (const auto& [rank, state] : hang_.ranks) {
      for (const Call& call : state.calls) {
        if (call.operation == kExchangeCall && !call.Blocks() && call.sequence &&
            awaited.contains({state.backwards, call.group, *call.sequence}) && !SentAsManyAsBefore(state, call))
          hang_.skipped_exchange.insert(rank);
      }
    }
  }

  bool BlameDeadOrStopped() {
    const bool was_missed = AnyRank(HasRaised);
    // Its parent may have collected its status before we could read it.
    const auto has_vanished = [&](const RankState& state) {
      return state.ended_first && !state.exit_code && state.signal == 0 && !HasRaised(state) &&
             (was_missed || hang_.is_live);
    };
    if (!Blame([&](const RankState& state) {
          return HasCrashed(state) || has_vanished(state) || state.life == Life::kStopped;
        }))
      return false;
    if (hang_.culprits.size() == hang_.ranks.size() && hang_.unheard.empty()) hang_.culprits.clear();
    return true;
  }

  // It left on its own, and the others then failed in a collective or were ended by the launcher.
  void BlameEarlyExit() {
    const bool was_missed = AnyRank(HasRaised);
    const bool were_ended = AnyRank([](const RankState& state) { return !state.exit_code; });
    Blame([&](const RankState& state) {
      const bool has_failed = state.exit_code > 0 && state.ended_first;
      return state.life == Life::kEnded && !WasToldToEnd(state) && !Waits(state.rank) &&
             (has_failed ? was_missed || were_ended : was_missed && IsAwaited(state.rank));
    });
  }

  bool BlameRoots() {
    Blame([&](const RankState& state) { return IsAwaited(state.rank) && !Waits(state.rank); });
    if (hang_.has_backend_names && graph_.LagsReturnedCall(hang_.culprits)) hang_.is_certain = false;
    hang_.stalled = graph_.FindStalled();
    for (const auto& [rank, call] : hang_.stalled) hang_.culprits.insert(rank);
    return !hang_.culprits.empty();
  }

  // No count shows who is behind, but the job still hangs, and the stacks show who does not wait.
  bool BlameByStacks() {
    if (graph_.waits().empty()) {
      // Under NCCL and --compress only the count of steps shows who is ahead.
      double most = 0;
      for (const auto& [rank, state] : hang_.ranks) most = std::max(most, state.backwards);
      hang_.is_certain = false;
      Blame([&](const RankState& state) { return state.backwards < most && state.backend == "nccl"; });
      return true;
    }
    // A rank that waits for its GPU looks like one that is busy.
    hang_.is_certain = !AnyRank([](const RankState& state) { return state.backend == "nccl"; });
    if (Blame([&](const RankState& state) { return !Waits(state.rank); })) return true;
    // It is in a hook or an autograd function of the user's.
    if (Blame(IsInUsersCode) && hang_.culprits.size() < hang_.ranks.size()) return true;
    hang_.culprits.clear();
    return false;
  }

  bool BlameUnheard() {
    if (hang_.silence == Snapshot::Silence::kMeansNothing) return false;
    for (const int rank : hang_.unheard) {
      if (IsAwaited(rank) || hang_.is_live) hang_.culprits.insert(rank);
    }
    hang_.is_certain = hang_.silence == Snapshot::Silence::kDecides;
    return !hang_.culprits.empty();
  }

  void FindCulprits() {
    if (BlameDeadOrStopped()) return;
    if (!hang_.has_hung) return BlameEarlyExit();
    if (BlameRoots() || (hang_.is_live && BlameByStacks()) || BlameUnheard()) return;
    // If every awaited rank waits for another, following the waits never ends.
    hang_.is_deadlock = hang_.unheard.empty() && !graph_.awaited().empty() &&
                        std::ranges::all_of(graph_.awaited(), [&](int rank) { return graph_.AwaitsOthers(rank); });
  }

  Hang& hang_;
  WaitGraph graph_;
};

}  // namespace

std::optional<Hang> FindHang(const Run& run) {
  std::optional<Hang> unexplained;
  for (Snapshot& snapshot : SnapshotsOf(run)) {
    // A job that is interrupted while it runs is caught anywhere.
    if (snapshot.was_interrupted && !snapshot.has_hung) continue;
    Hang hang{std::move(snapshot)};
    HangFinder(hang).Find();
    if (hang.IsExplained() || hang.is_live) return hang;
    if (!unexplained && hang.has_backend_names && !hang.waits.empty()) unexplained = std::move(hang);
  }
  return unexplained;
}

}  // namespace paceline
