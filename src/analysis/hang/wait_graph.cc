#include "analysis/hang/wait_graph.h"

#include <algorithm>
#include <limits>

#include "base/text.h"

namespace paceline {
namespace {

constexpr size_t kMostWholeGroups = 64;  // Of all ranks. A job has a few, and each takes memory for every rank.
constexpr int64_t kNeverCalled = -1;
constexpr int64_t kMayHaveCalledAll = std::numeric_limits<int64_t>::max();

int64_t ProgressOf(const RankState& state, const std::string& group) {
  const auto own = state.groups.find(group);
  return own == state.groups.end() ? kNeverCalled : own->second.called.value_or(kMayHaveCalledAll);
}

bool IsInPointToPoint(const RankState& state) {
  return state.LatestCall() != nullptr && state.LatestCall()->Blocks() && state.LatestCall()->Peer();
}

bool IsInTorchDistributed(const RankState& state) {
  return state.awaits_work ||
         (!state.stack.empty() && ContainsAny(state.stack[0], {"torch/distributed/", "torch/nn/parallel/"}));
}

}  // namespace

WaitGraph::WaitGraph(const Snapshot& snapshot) : snapshot_(snapshot) {
  for (const auto& [rank, state] : snapshot.ranks) {
    for (const auto& [name, group] : state.groups) {
      if (!group.members.empty()) members_.try_emplace(name, &group.members);
    }
  }
  for (const auto& [rank, state] : snapshot.ranks) FollowCalls(state);
  for (const auto& [name, group] : groups_) {
    for (size_t i = 0; i < group.awaited; ++i) awaited_.insert(group.progress[i].second);
    if (group.has_blocked_caller) awaited_.insert(group.in_point_to_point.begin(), group.in_point_to_point.end());
    if (group.has_waiter) awaited_.insert(group.unheard.begin(), group.unheard.end());
  }
}

WaitGraph::Group& WaitGraph::GroupOf(const std::string& name) {
  const auto [entry, is_new] = groups_.try_emplace(name);
  Group& group = entry->second;
  if (!is_new) return group;
  const auto add = [&](int rank) {
    const auto member = snapshot_.ranks.find(rank);
    if (member == snapshot_.ranks.end()) return group.unheard.push_back(rank);
    group.progress.emplace_back(ProgressOf(member->second, name), rank);
    if (IsInPointToPoint(member->second)) group.in_point_to_point.push_back(rank);
  };
  if (const auto members = members_.find(name); members != members_.end()) {
    std::ranges::for_each(*members->second, add);
  } else if (++whole_groups_ <= kMostWholeGroups) {
    for (const auto& [rank, state] : snapshot_.ranks) add(rank);
    std::ranges::for_each(snapshot_.unheard, add);
  }
  std::ranges::sort(group.progress);
  return group;
}

bool WaitGraph::FollowCollective(const Call& call) {
  Group& group = GroupOf(call.group);
  size_t behind = 0;
  if (call.sequence && (call.Blocks() || call.count > 0))
    behind = std::ranges::lower_bound(group.progress, std::pair(*call.sequence, -1)) - group.progress.begin();
  group.awaited = std::max(group.awaited, behind);
  group.has_blocked_caller |= call.Blocks();
  group.has_waiter |= behind > 0 || call.state != CallState::kReturned;
  return behind > 0 || (call.Blocks() && !group.in_point_to_point.empty());
}

bool WaitGraph::FollowPointToPoint(int rank, const Call& call) {
  if (!call.Peer() || call.Peer() == rank || call.state == CallState::kReturned) return false;
  const auto peer = snapshot_.ranks.find(*call.Peer());
  // The backend does not say whether the other end of a pending one has been called.
  if (!call.Blocks() || peer == snapshot_.ranks.end()) {
    awaited_.insert(*call.Peer());
    return false;
  }
  // A peer that receives from any rank, or has left a call to run, may be the other end.
  const Call* own = peer->second.LatestCall();
  const bool may_match = IsInPointToPoint(peer->second)    ? own->Peer() == rank && own->operation != call.operation
                         : own != nullptr && own->Blocks() ? own->operation == "recv"
                                                           : peer->second.awaits_work;
  if (!may_match) awaited_.insert(peer->first);
  return !may_match;
}

// NCCL's calls return at once, so a rank may be some way past the one that it waits for.
void WaitGraph::FollowCalls(const RankState& state) {
  const Call* wait = nullptr;
  std::set<std::pair<std::string_view, std::optional<int>>> queues;
  for (const Call& call : state.calls) {
    if (call.state == CallState::kEnded) continue;
    // A group's calls end in order, so only the oldest pending one says whom the rank waits for.
    if (call.state == CallState::kPending && !queues.emplace(call.group, call.Peer()).second) continue;
    const bool awaits_others = call.IsPointToPoint() ? FollowPointToPoint(state.rank, call) : FollowCollective(call);
    // No count shows who has yet to call new_group.
    if (awaits_others || (call.Blocks() && call.operation == "new_group")) awaiting_.insert(state.rank);
    if (!awaits_others && call.state == CallState::kReturned) continue;
    open_calls_.emplace_back(state.rank, &call);
    if (&call == state.LatestCall() && call.Blocks()) wait = &call;
    if (wait == nullptr && (awaits_others || call.state == CallState::kPending)) wait = &call;
  }
  if (wait != nullptr || IsInTorchDistributed(state)) waits_[state.rank] = wait;
}

std::map<int, Call> WaitGraph::FindStalled() const {
  std::map<std::string_view, std::map<int, const Call*>> oldest;  // Each member's pending collective, by group.
  for (const auto& [rank, call] : open_calls_) {
    if (call->state == CallState::kPending && !call->IsPointToPoint()) oldest[call->group][rank] = call;
  }
  std::map<int, Call> stalled;
  for (const auto& [name, pending] : oldest) {
    const Group& group = groups_.at(std::string(name));
    if (group.progress.empty()) continue;
    std::vector<int64_t> ended;  // The latest collective that has ended for each member.
    for (const auto& [called, rank] : group.progress)
      ended.push_back(pending.contains(rank) ? std::min(called, *pending.at(rank)->sequence - 1) : called);
    std::ranges::sort(ended);
    std::map<int64_t, ptrdiff_t> callers;
    for (const auto& [rank, call] : pending) ++callers[*call->sequence];
    for (const auto& [rank, call] : pending) {
      const bool have_all_called = group.unheard.empty() && group.progress[0].first >= *call->sequence;
      // A gloo peer that has timed out in it only seems to have finished.
      if (!have_all_called && snapshot_.ranks.at(rank).backend == "gloo") continue;
      if (call->NeedsAllMembers() &&
          ended.end() - std::ranges::lower_bound(ended, *call->sequence) >= callers[*call->sequence])
        stalled.try_emplace(rank, *call);
    }
  }
  return stalled;
}

std::optional<RankCall> WaitGraph::FindNearestWait(const std::set<int>& ranks) const {
  std::map<std::string_view, int64_t> least_progress;  // Of those ranks.
  for (const auto& [name, group] : groups_) {
    const auto member =
        std::ranges::find_if(group.progress, [&](const auto& own) { return ranks.contains(own.second); });
    if (member != group.progress.end()) least_progress[name] = member->first;
    if (std::ranges::any_of(group.unheard, [&](int rank) { return ranks.contains(rank); }))
      least_progress[name] = kNeverCalled;
  }
  const auto distance = [&](const std::pair<int, const Call*>& open) {
    const Call& call = *open.second;
    const auto progress = least_progress.find(call.group);
    const bool is_direct = call.IsPointToPoint()
                               ? call.Peer() && ranks.contains(*call.Peer())
                               : progress != least_progress.end() && progress->second < call.sequence.value_or(0);
    const auto members = members_.find(call.group);
    return std::tuple(ranks.contains(open.first) || !waits_.contains(open.first), !is_direct, call.IsPointToPoint(),
                      members == members_.end() ? std::numeric_limits<size_t>::max() : members->second->size(),
                      !call.Blocks());
  };
  const auto nearest = std::ranges::min_element(open_calls_, {}, distance);
  if (nearest != open_calls_.end() && !std::get<0>(distance(*nearest)))
    return RankCall{nearest->first, *nearest->second};
  const auto other = std::ranges::find_if(waits_, [&](const auto& wait) { return !ranks.contains(wait.first); });
  return other == waits_.end() ? std::nullopt : std::optional(RankCall{other->first});
}

bool WaitGraph::LagsReturnedCall(const std::set<int>& ranks) const {
  std::map<std::string_view, int64_t> latest;
  for (const auto& [rank, call] : open_calls_) {
    if (call->state == CallState::kReturned && call->sequence)
      latest[call->group] = std::max(latest[call->group], *call->sequence);
  }
  return std::ranges::any_of(latest, [&](const auto& returned) {
    return std::ranges::any_of(groups_.at(std::string(returned.first)).progress, [&](const auto& member) {
      return ranks.contains(member.second) && std::max<int64_t>(member.first, 0) < returned.second - 1;
    });
  });
}

}  // namespace paceline
