#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/facts.h"
#include "model/report.h"
#include "model/watch.h"

namespace paceline {

// What the watchdogs of one job's hosts say together. A rank waits if it is inside a collective, has called one that
// another member has not, or stands in torch's distributed code. The culprits are those that wait for nobody.
struct Standstill {
  bool is_hang = false;  // Else the job has ended.
  bool was_interrupted = false;
  double idle_seconds = 0;
  std::map<int, const WatchedRank*> ranks;
  std::vector<const WatchedRank*> launchers;  // That wait at their rendezvous.
  std::set<int> unheard;

  std::map<int, const WatchedCall*> waits;  // Null where only the stack shows it.
  std::set<int> culprits;
  bool is_certain = true;
  bool is_circle = false;
  std::map<std::string, std::vector<std::pair<int, const WatchedCall*>>> mismatch;  // By what they called.
  std::set<int> skipped_exchange;  // Their backward ended, though others still wait in the same one.
  std::set<std::string> launches;

  // `waits in all_reduce`, `is stopped`
  std::string AccountOf(int rank) const;
  std::vector<RankPlace> Places() const;
};

// In that group, or in any; null if it has made none.
const WatchedCall* LatestCall(const WatchedRank& rank, const std::string* group = nullptr);
// `broadcast of 32 bytes from rank 0`
std::string Describe(const WatchedCall& call);
bool WaitsForLoader(const WatchedRank& rank);
bool IsInDebugger(const WatchedRank& rank);
// The innermost frame of the user's own code; null if there is none.
const std::string* UsersFrameOf(const WatchedRank& rank);

// Empty unless the run hung, or a rank of it died or called the wrong collective.
std::vector<Standstill> FindStandstills(const Facts& run);

}  // namespace paceline
