#include "analysis/hang/snapshots.h"

#include <algorithm>

#include "model/watch.h"

namespace paceline {
namespace {

using Silence = Snapshot::Silence;

constexpr double kShortestHangSeconds = 10;  // A job that is ended after so long without progress was hanging.
constexpr int64_t kNearCount = 64;
constexpr int kMostRanks = 1 << 20;

void ListUnheard(int size, Snapshot& snapshot) {
  for (int rank = 0; rank < std::min(size, kMostRanks); ++rank) {
    if (!snapshot.ranks.contains(rank)) snapshot.unheard.insert(snapshot.unheard.end(), rank);
  }
}

Snapshot FromWatches(const std::vector<Fact<SharedWatch>>& watches) {
  Snapshot snapshot{.idle_seconds = watches[0].value->idle_seconds, .has_backend_names = false};
  int size = 0;
  bool is_declared = false;
  bool is_alive = false;
  bool has_ended = true;
  bool was_cut_short = false;
  for (const Fact<SharedWatch>& fact : watches) {
    const Watch& watch = *fact.value;
    is_declared |= watch.is_declared;
    has_ended &= !watch.is_stall;
    snapshot.idle_seconds = std::min(*snapshot.idle_seconds, watch.idle_seconds);
    snapshot.was_interrupted |= watch.was_interrupted;
    for (const RankState& rank : watch.ranks) {
      size = std::max(size, rank.group_size);
      if (rank.rank >= 0) snapshot.ranks[rank.rank] = rank;
      snapshot.has_launchers |= rank.rank < 0;
      is_alive |= rank.life != Life::kEnded;
      was_cut_short |= rank.exit_code != 0;
    }
  }
  ListUnheard(size, snapshot);
  snapshot.is_live = is_declared && is_alive;
  snapshot.has_hung = snapshot.is_live || (has_ended && snapshot.idle_seconds >= kShortestHangSeconds && was_cut_short);
  // Its host may only be unable to reach ours.
  if (snapshot.is_live) snapshot.silence = Silence::kMakesSuspect;
  return snapshot;
}

// Where no dump lists a group's ranks, they are those that have used it.
std::map<std::string, std::vector<int>> MembersByGroup(const std::map<int, RankState>& ranks) {
  std::map<std::string, std::vector<int>> members;
  std::map<std::string, std::vector<int>> users;
  for (const auto& [rank, state] : ranks) {
    for (const auto& [name, group] : state.groups) {
      if (!group.members.empty()) members.try_emplace(name, group.members);
      if (name != kDefaultGroup) users[name].push_back(rank);
    }
  }
  members.merge(users);
  return members;
}

// Some dumps hold only pending entries. Ranks mostly number a group alike, which a near count confirms.
void CountCallsById(const std::vector<Fact<SharedFlightRecord>>& dumps, Snapshot& snapshot) {
  std::map<std::string, std::pair<int64_t, int64_t>> pending;  // The group's id, and its oldest pending collective.
  for (const Fact<SharedFlightRecord>& dump : dumps) {
    for (const Call& call : dump.value->state.calls) {
      if (call.state == CallState::kEnded || call.IsPointToPoint()) continue;
      const std::pair own(dump.value->group_ids.at(call.group), *call.sequence);
      auto& known = pending.try_emplace(call.group, own).first->second;
      if (own.second < known.second) known = own;
    }
  }
  for (const Fact<SharedFlightRecord>& dump : dumps) {
    for (auto& [name, group] : snapshot.ranks[dump.scope.rank].groups) {
      if (group.called) continue;
      group.called = -1;
      const auto oldest = pending.find(name);
      if (oldest == pending.end()) continue;
      const auto [id, sequence] = oldest->second;
      const auto count = dump.value->enqueued_by_id.find(id);
      if (count != dump.value->enqueued_by_id.end() && count->second >= sequence &&
          count->second - sequence < kNearCount)
        group.called = count->second;
    }
  }
}

Snapshot FromDumps(const Run& run, const std::vector<Fact<SharedFlightRecord>>& dumps) {
  Snapshot snapshot{.why_unheard = "No dump is here from it, and a rank that died leaves none."};
  for (const Fact<SharedFlightRecord>& dump : dumps) {
    RankState& state = snapshot.ranks[dump.scope.rank] = dump.value->state;
    state.rank = dump.scope.rank;
    state.source = dump.source;
  }
  CountCallsById(dumps, snapshot);
  const int size = run.world_size.value_or(snapshot.ranks.rbegin()->first + 1);
  ListUnheard(size, snapshot);
  const std::map<std::string, std::vector<int>> members = MembersByGroup(snapshot.ranks);
  std::set<std::string> listed;  // One member's list of a group is enough.
  for (auto& [rank, state] : snapshot.ranks) {
    for (auto& [name, group] : state.groups)
      group.members = members.contains(name) && listed.insert(name).second ? members.at(name) : std::vector<int>();
    for (Call& call : state.calls) {
      std::optional<int>& peer = call.to ? call.to : call.from;
      if (const auto group = members.find(call.group); peer && group != members.end())
        peer = *peer < std::ssize(group->second) ? std::optional(group->second[*peer]) : std::nullopt;
    }
  }
  // A missing dump may only not have been copied.
  if (snapshot.unheard.size() <= snapshot.ranks.size())
    snapshot.silence = snapshot.unheard.size() < snapshot.ranks.size() ? Silence::kDecides : Silence::kMakesSuspect;
  return snapshot;
}

// A subgroup's ranks are evenly spaced, so two members give those between and before them. Its size stays unknown.
std::vector<int> InferMembers(const std::map<int, int>& rank_by_index, const std::vector<int>& users) {
  if (rank_by_index.size() < 2) return users;
  const auto [first_index, first] = *rank_by_index.begin();
  const auto [last_index, last] = *rank_by_index.rbegin();
  const int64_t stride = (last - first) / (last_index - first_index);
  const int64_t base = first - stride * first_index;
  const bool is_mostly_silent = last_index >= 2 * std::ssize(rank_by_index);  // Then logs are more likely missing.
  const auto fits = [&](const auto& member) { return member.second == base + stride * member.first; };
  if (stride < 1 || base < 0 || is_mostly_silent || !std::ranges::all_of(rank_by_index, fits)) return users;
  std::vector<int> members;
  for (int index = 0; index <= last_index; ++index) members.push_back(static_cast<int>(base + stride * index));
  return members;
}

// The timeout's own line does not name its group; the status line beside it does.
void AddLoggedCall(const Fact<Call>& fact, const std::map<std::pair<int, int64_t>, std::string>& named,
                   RankState& state) {
  Call call = fact.value;
  call.source = fact.source;
  if (call.group.empty()) {
    const auto group = named.find({fact.scope.rank, call.sequence.value_or(-1)});
    call.group = group == named.end() ? kDefaultGroup : group->second;
  }
  if (state.rank < 0) state = {.rank = fact.scope.rank, .groups = {{kDefaultGroup, {}}}, .source = fact.source};
  std::optional<int64_t>& called = state.groups[call.group].called;
  called = std::max(called, call.sequence);
  if (call.state != CallState::kRaised) return;
  if (state.calls.empty() || state.calls.back().sequence != call.sequence || state.calls.back().group != call.group) {
    state.calls.push_back(std::move(call));
  } else if (state.calls.back().operation.empty()) {
    state.calls.back() = std::move(call);
  }
}

Snapshot FromTimeouts(const Run& run) {
  Snapshot snapshot{.why_unheard = "It would report a timeout too, if it had entered the collective."};
  std::map<std::pair<int, int64_t>, std::string> named;
  for (const Fact<Call>& fact : run.facts.Of<Call>()) {
    if (fact.value.state == CallState::kRaised && fact.value.sequence && !fact.value.group.empty())
      named.try_emplace({fact.scope.rank, *fact.value.sequence}, fact.value.group);
  }
  for (const Fact<Call>& fact : run.facts.Of<Call>()) {
    if (fact.scope.rank >= 0) AddLoggedCall(fact, named, snapshot.ranks[fact.scope.rank]);
  }
  if (snapshot.ranks.empty()) return snapshot;
  std::map<std::string, std::map<int, int>> indices;
  for (const auto& [rank, state] : snapshot.ranks) {
    for (const Call& call : state.calls) {
      if (call.index_in_group) indices[call.group][*call.index_in_group] = rank;
    }
  }
  for (const auto& [name, users] : MembersByGroup(snapshot.ranks))
    snapshot.ranks[users[0]].groups[name].members = InferMembers(indices[name], users);

  const int size = run.world_size.value_or(
      std::max(snapshot.ranks.rbegin()->first, run.ranks.empty() ? 0 : *run.ranks.rbegin()) + 1);
  ListUnheard(size, snapshot);
  // Where most ranks or a whole host are silent, their logs are more likely missing.
  const std::set<int>& silent = snapshot.unheard;
  const bool is_whole_host = run.hosts > 1 && std::ssize(silent) * *run.hosts >= size &&
                             std::ranges::none_of(silent, [&](int rank) { return run.ranks.contains(rank); });
  if (silent.size() > snapshot.ranks.size() || is_whole_host) return snapshot;
  const bool decides = run.world_size && (snapshot.ranks.size() > silent.size() || run.hosts == 1);
  snapshot.silence = decides ? Silence::kDecides : Silence::kMakesSuspect;
  return snapshot;
}

}  // namespace

std::vector<Snapshot> SnapshotsOf(const Run& run) {
  std::vector<Snapshot> snapshots;
  if (const auto& watches = run.facts.Of<SharedWatch>(); !watches.empty()) snapshots.push_back(FromWatches(watches));
  if (const auto& dumps = run.facts.Of<SharedFlightRecord>(); !dumps.empty())
    snapshots.push_back(FromDumps(run, dumps));
  if (!run.facts.Of<Call>().empty()) snapshots.push_back(FromTimeouts(run));
  return snapshots;
}

}  // namespace paceline
