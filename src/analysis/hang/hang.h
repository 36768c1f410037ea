#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/rank_state.h"
#include "model/report.h"
#include "model/run.h"

namespace paceline {

// The states of a job's ranks at one moment, and how far their source can be trusted.
struct Snapshot {
  // What it means that the others wait for a rank whose state is not here.
  enum class Silence { kMeansNothing, kMakesSuspect, kDecides };

  std::map<int, RankState> ranks;
  std::set<int> unheard;
  bool has_launchers = false;  // That wait at their rendezvous.
  bool has_hung = true;        // Else it ended while it was making progress.
  bool is_live = false;        // It still hangs.
  bool was_interrupted = false;
  std::optional<double> idle_seconds;  // Known only where the processes were watched.
  // The backend named and numbered the calls. Python's names may differ between ranks that agree.
  bool has_backend_names = true;
  Silence silence = Silence::kMeansNothing;
  std::string why_unheard;  // A sentence.
};

struct RankCall {
  int rank;
  std::optional<Call> call;  // Absent where only the stack shows that it waits.
};

// A rank waits for the members of its group that have not made the same call. The culprits are the ranks that are
// waited for and that wait for nobody, in any group.
struct Hang : Snapshot {
  std::map<int, std::optional<Call>> waits;
  std::set<int> culprits;
  std::map<int, Call> stalled;           // Culprits whose call has ended for their peers: their GPU has stopped.
  std::optional<RankCall> nearest_wait;  // The wait that leads most directly to a culprit.
  bool is_certain = true;
  bool is_deadlock = false;
  // The first collective on which the ranks disagree, by what they called.
  std::map<std::string, std::vector<RankCall>> mismatch;
  std::set<int> skipped_exchange;  // Their backward ended, though others still wait in the same one.

  bool IsExplained() const {
    return !culprits.empty() || is_deadlock || !mismatch.empty() || !skipped_exchange.empty();
  }
  // Completes "Rank 3 ...": `waits in all_reduce`, `is stopped`.
  std::string AccountOf(int rank) const;
  // `collective 12 (all_reduce) of default_pg`
  std::string Describe(int rank, const Call& call) const;
  Source SourceOf(const RankCall& wait) const;
  std::vector<RankPlace> Places() const;
};

// Empty unless the job hung, or a rank died or called the wrong collective.
std::optional<Hang> FindHang(const Run& run);

// What the ranks must agree on: `broadcast of 32 bytes from rank 0`.
std::string SignatureOf(const Call& call);
bool WaitsForLoader(const RankState& rank);
bool IsInDebugger(const RankState& rank);

}  // namespace paceline
