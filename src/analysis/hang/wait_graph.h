#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/hang/hang.h"

namespace paceline {

// Which ranks wait, and for which others. A group's members are kept in the order of their progress, so that those
// behind a call are a prefix, and the time is linear in the calls. It points into the snapshot.
class WaitGraph {
 public:
  explicit WaitGraph(const Snapshot& snapshot);

  // The call that each waiting rank waits in or for; null where only its stack shows that it waits.
  const std::map<int, const Call*>& waits() const { return waits_; }
  // The ranks that have yet to make a call that another has made, unheard ones included.
  const std::set<int>& awaited() const { return awaited_; }
  // Whether the rank is known to wait for a member that is behind.
  bool AwaitsOthers(int rank) const { return awaiting_.contains(rank); }
  // The ranks with a pending collective that has ended for as many of their peers.
  std::map<int, Call> FindStalled() const;
  // The wait for one of these ranks in the smallest group: the call that most ranks share may be far from the root.
  std::optional<RankCall> FindNearestWait(const std::set<int>& ranks) const;
  // Whether a rank is more than one call behind a call that has returned, as in dumps of a job that still runs.
  bool LagsReturnedCall(const std::set<int>& ranks) const;

 private:
  struct Group {
    std::vector<std::pair<int64_t, int>> progress;  // Each heard member's latest sequence number, rising, and its rank.
    std::vector<int> unheard;
    std::vector<int> in_point_to_point;  // Members that are blocked in a send or a receive.
    size_t awaited = 0;                  // The length of the prefix of `progress`.
    bool has_blocked_caller = false;
    bool has_waiter = false;
  };

  Group& GroupOf(const std::string& name);
  // Returns whether a heard member is behind.
  bool FollowCollective(const Call& call);
  bool FollowPointToPoint(int rank, const Call& call);
  void FollowCalls(const RankState& state);

  const Snapshot& snapshot_;
  std::map<std::string, const std::vector<int>*> members_;  // All ranks are members of a group that is not here.
  std::map<std::string, Group> groups_;
  size_t whole_groups_ = 0;
  std::vector<std::pair<int, const Call*>> open_calls_;
  std::map<int, const Call*> waits_;
  std::set<int> awaited_;
  std::set<int> awaiting_;
};

}  // namespace paceline
