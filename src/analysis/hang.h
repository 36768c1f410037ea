#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/run.h"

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
  std::set<int> elsewhere;     // Roots with no pending call.
  std::set<int> without_dump;  // Roots too, when nothing else explains the waits.
  // Roots whose own call has not ended, though it has for their peers: their GPU has stopped.
  std::set<int> stalled;
  std::vector<Call> stalled_calls;
  // One for each collective that waits for a root of the first two kinds; with no root, for each that waits at all.
  std::vector<Call> calls;
  bool is_circle = false;  // Every rank that is waited for waits too.
  bool is_certain = true;
  std::set<int> waiting;  // Directly or not.
  std::set<int> missing;  // Ranks with no dump.
  size_t dumps = 0;
  // The first collective on which ranks disagree, by what they called.
  std::map<std::string, std::vector<Call>> mismatch;

  std::vector<int> Roots() const;
};

// Empty if the run has no dumps.
std::optional<Hang> TraceHang(const Run& run);

}  // namespace paceline
