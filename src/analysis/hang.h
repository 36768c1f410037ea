#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/run.h"

namespace paceline {

// A rank's call, with the dump that shows it.
struct Call {
  int rank;
  const FlightEntry* entry;
  std::string group;  // Its description and name.
  std::string file;

  // `all_reduce 12 of default_pg`
  std::string Describe() const;
  Source AsSource() const;
};

// What the Flight Recorders of a job's ranks say together. A rank waits for the members of its group that have not made
// the same call. The roots are those that are waited for and wait for nobody, in any group.
struct Hang {
  enum class Roots {
    kNone,
    kElsewhere,  // They have made no call that is pending.
    kStalled,    // Their own call has not ended, though it has for their peers: their GPU has stopped.
    kCircle,     // Every rank that is waited for waits too.
  };

  Roots kind = Roots::kNone;
  std::set<int> roots;
  std::set<int> roots_without_dump;
  std::vector<Call>
      calls;  // Those that wait for a root; or of a stalled root, or in the circle. One for each collective.
  std::set<int> waiting;  // Directly or not.
  std::set<int> missing;  // Ranks with no dump.
  size_t dumps = 0;
  bool is_certain = true;
  // The first collective on which ranks disagree, by what they called.
  std::map<std::string, std::vector<Call>> mismatch;
};

// Empty if the run has no dumps.
std::optional<Hang> TraceHang(const Run& run);

}  // namespace paceline
