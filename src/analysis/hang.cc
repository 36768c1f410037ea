#include "analysis/hang.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace paceline {
namespace {

constexpr int64_t kNearCount = 64;

bool NeedsAllRanks(const FlightEntry& entry) {
  return ContainsAny(entry.operation, {"all", "barrier", "reduce_scatter"});
}

std::string SignatureOf(const FlightEntry& entry) {
  const bool sizes_must_agree =
      ContainsAny(entry.operation, {"all_reduce", "allreduce", "broadcast", "_base", "into_tensor"}) &&
      !ContainsAny(entry.operation, {"barrier", "sparse"});
  return sizes_must_agree && !entry.payload.empty() ? entry.operation + " of " + entry.payload : entry.operation;
}

class Tracer {
 public:
  explicit Tracer(const Run& run) {
    for (const Fact<SharedFlightRecord>& dump : run.facts.Of<SharedFlightRecord>()) dumps_[dump.scope.rank] = &dump;
    hang_.dumps = dumps_.size();
    FindMembers(run.world_size.value_or(dumps_.rbegin()->first + 1));
    for (const auto& [rank, dump] : dumps_) FindWaits(rank, *dump->value);
  }

  Hang Trace() && {
    FindMismatch();
    FindRootsElsewhere(false);
    FindStalledRoots();
    if (hang_.Roots().empty()) FindRootsElsewhere(true);
    if (hang_.Roots().empty()) FindCircle();
    for (const int root : hang_.Roots()) hang_.waiting.erase(root);
    return std::move(hang_);
  }

 private:
  // One collective, or one send or receive.
  struct Wait {
    Call call;
    std::vector<int> absent;
    std::set<int> callers;
  };

  const FlightGroup* GroupOf(int rank, const std::string& name) const {
    const auto dump = dumps_.find(rank);
    if (dump == dumps_.end()) return nullptr;
    const auto group = dump->second->value->groups.find(name);
    return group == dump->second->value->groups.end() ? nullptr : &group->second;
  }

  Call CallOf(int rank, const FlightEntry& entry) const {
    const std::string& description = GroupOf(rank, entry.group)->description;
    const bool is_described = !description.empty() && description != "undefined";
    return {rank, &entry, is_described ? description : "group " + entry.group, dumps_.at(rank)->source.file};
  }

  // Where no dump lists a group's ranks, they are those that have used it.
  void FindMembers(int world_size) {
    std::map<std::string, std::vector<int>> users;
    for (const auto& [rank, dump] : dumps_) {
      for (const auto& [name, group] : dump->value->groups) {
        if (!group.ranks.empty()) members_.try_emplace(name, group.ranks);
        users[name].push_back(rank);
      }
    }
    std::vector<int> everyone;
    for (int rank = 0; rank < world_size; ++rank) {
      everyone.push_back(rank);
      if (!dumps_.contains(rank)) hang_.missing.insert(rank);
    }
    for (const auto& [name, ranks] : users) members_.try_emplace(name, name == "0" ? everyone : ranks);
  }

  bool HasCalled(int rank, const FlightEntry& entry) const {
    const FlightGroup* group = GroupOf(rank, entry.group);
    if (group == nullptr) return false;
    if (group->enqueued) return *group->enqueued >= entry.sequence;
    // Some dumps hold only pending entries. Ranks mostly number a group alike, which a near count confirms.
    const std::map<int64_t, int64_t>& counts = dumps_.at(rank)->value->enqueued_by_id;
    const auto count = counts.find(entry.group_id);
    return count != counts.end() && count->second >= entry.sequence && count->second - entry.sequence < kNearCount;
  }

  // gloo retires a collective that has timed out as if it had ended. It cannot have, if a member never called it.
  bool HasTimedOut(const FlightRecord& record, const FlightEntry& entry) {
    if (record.backend != "gloo" || &entry != &record.entries.back() || entry.is_point_to_point ||
        !NeedsAllRanks(entry))
      return false;
    return std::ranges::any_of(members_[entry.group],
                               [&](int member) { return dumps_.contains(member) && !HasCalled(member, entry); });
  }

  // A group's calls end in order, so only the oldest pending one of each says whom the rank waits for.
  void FindWaits(int rank, const FlightRecord& record) {
    std::set<std::pair<std::string, int>> seen;
    for (const FlightEntry& entry : record.entries) {
      if (!entry.is_pending && !HasTimedOut(record, entry)) continue;
      hang_.waiting.insert(rank);
      if (!seen.emplace(entry.group, entry.is_point_to_point ? entry.peer : -2).second) continue;
      const std::vector<int>& members = members_[entry.group];
      if (entry.is_point_to_point) {
        if (entry.peer >= 0 && entry.peer < std::ssize(members))
          transfers_.push_back({CallOf(rank, entry), {members[entry.peer]}, {rank}});
        continue;
      }
      const auto [wait, is_new] = collectives_.try_emplace({entry.group, entry.sequence}, Wait{CallOf(rank, entry)});
      wait->second.callers.insert(rank);
      for (size_t i = 0; is_new && i < members.size(); ++i) {
        if (!HasCalled(members[i], entry)) wait->second.absent.push_back(members[i]);
      }
    }
  }

  // A rank with no dump may as well be one whose dump was not copied, so those count only when nothing else explains
  // it.
  void FindRootsElsewhere(bool by_missing_dumps) {
    const bool few_are_missing = hang_.missing.size() <= dumps_.size();
    const auto is_root = [&](int rank) {
      return dumps_.contains(rank) ? !hang_.waiting.contains(rank) : by_missing_dumps && few_are_missing;
    };
    const auto follow = [&](const Wait& wait) {
      if (std::ranges::none_of(wait.absent, is_root)) return;
      hang_.calls.push_back(wait.call);
      for (const int rank : wait.absent) {
        if (!is_root(rank)) continue;
        (dumps_.contains(rank) ? hang_.elsewhere : hang_.without_dump).insert(rank);
        const FlightGroup* group = GroupOf(rank, wait.call.entry->group);
        // Dumps of a job that runs, taken at different moments, differ by more than one call.
        if (!wait.call.entry->is_pending && group != nullptr &&
            group->enqueued.value_or(0) < wait.call.entry->sequence - 1)
          hang_.is_certain = false;
      }
    };
    for (const auto& [key, wait] : collectives_) follow(wait);
    for (const Wait& wait : transfers_) follow(wait);

    if (by_missing_dumps && hang_.missing.size() >= dumps_.size()) hang_.is_certain = false;
    // The call that the most ranks share may be far from the root; the one in the smallest group is next to it.
    std::ranges::stable_sort(hang_.calls, {}, [&](const Call& call) {
      return std::pair(call.entry->is_point_to_point, members_[call.entry->group].size());
    });
  }

  bool HasFinished(int rank, const FlightEntry& entry) const {
    if (!HasCalled(rank, entry)) return false;
    return std::ranges::none_of(dumps_.at(rank)->value->entries, [&](const FlightEntry& own) {
      return own.is_pending && !own.is_point_to_point && own.group == entry.group && own.sequence <= entry.sequence;
    });
  }

  void FindStalledRoots() {
    for (const auto& [key, wait] : collectives_) {
      const FlightEntry& entry = *wait.call.entry;
      const std::vector<int>& members = members_[entry.group];
      const auto finished = std::ranges::count_if(members, [&](int member) { return HasFinished(member, entry); });
      // A peer that has timed out in it only seems to have finished.
      if (!entry.is_pending || (!wait.absent.empty() && dumps_.begin()->second->value->backend == "gloo")) continue;
      if (!NeedsAllRanks(entry) || finished < std::ssize(wait.callers)) continue;
      hang_.stalled.insert(wait.callers.begin(), wait.callers.end());
      hang_.stalled_calls.push_back(wait.call);
    }
  }

  void FindCircle() {
    for (const auto& [key, wait] : collectives_) {
      const auto waits_too = [&](int rank) { return hang_.waiting.contains(rank); };
      if (!wait.absent.empty() && std::ranges::all_of(wait.absent, waits_too)) hang_.calls.push_back(wait.call);
    }
    hang_.is_circle = hang_.calls.size() > 1 && hang_.missing.empty();
    if (hang_.calls.empty() && !collectives_.empty()) hang_.calls.push_back(collectives_.begin()->second.call);
  }

  void FindMismatch() {
    std::map<std::pair<int64_t, std::string>, std::map<int, std::vector<const FlightEntry*>>> calls;
    for (const auto& [rank, dump] : dumps_) {
      for (const FlightEntry& entry : dump->value->entries) {
        if (!entry.is_point_to_point) calls[{entry.sequence, entry.group}][rank].push_back(&entry);
      }
    }
    for (const auto& [place, ranks] : calls) {
      std::map<std::string, std::vector<Call>> signatures;
      for (const auto& [rank, entries] : ranks) {
        // Coalesced calls share one number.
        if (entries.size() == 1 && !Contains(entries[0]->operation, "coalesced"))
          signatures[SignatureOf(*entries[0])].push_back(CallOf(rank, *entries[0]));
      }
      if (signatures.size() < 2) continue;
      hang_.mismatch = std::move(signatures);
      return;
    }
  }

  std::map<int, const Fact<SharedFlightRecord>*> dumps_;
  std::map<std::string, std::vector<int>> members_;
  std::map<std::pair<std::string, int64_t>, Wait> collectives_;
  std::vector<Wait> transfers_;
  Hang hang_;
};

}  // namespace

std::vector<int> Hang::Roots() const {
  std::set<int> roots = elsewhere;
  roots.insert(without_dump.begin(), without_dump.end());
  roots.insert(stalled.begin(), stalled.end());
  return {roots.begin(), roots.end()};
}

std::string Call::Describe() const {
  if (entry->is_point_to_point) return fmt::format("a {} of {}", entry->operation, group);
  return fmt::format("{} {} of {}", entry->operation, entry->sequence, group);
}

Source Call::AsSource() const {
  return {file, 0, Describe() + (entry->line.empty() ? "" : ", called at " + entry->line)};
}

std::optional<Hang> TraceHang(const Run& run) {
  if (run.facts.Of<SharedFlightRecord>().empty()) return std::nullopt;
  return Tracer(run).Trace();
}

}  // namespace paceline
