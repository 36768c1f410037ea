#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/source.h"

namespace paceline {

struct RunAnalysis;

// The collectives' own time, once every rank has arrived. Only a measure of all ranks tells it from their waits.
struct CollectiveTransfer {
  double seconds = 0;
  double lost_share = 0;  // Of the step: what an instant link would win back.
  std::optional<double> link_bytes;
  std::optional<double> bits_per_second;
  bool is_latency = false;      // The collectives are too small for the rate to matter.
  bool hosts_are_sure = false;  // Else ranks that give one host name, or none, may still be on several hosts.
  bool is_of_one_step = false;  // Then a rank that seems late may only have begun its profile later.
  bool is_least = false;        // Waits for a CPU may hide more of it, so it gives no rate.
};

// An exchange that runs with nothing beside it, though it would fit behind backward.
struct MissedOverlap {
  double seconds = 0;
  std::optional<double> backward_seconds;
  double lost_share = 0;
  bool is_certain = true;
  bool needs_reason = false;               // The times only add up as if it were so, which a setting must confirm.
  std::optional<double> bucket_megabytes;  // That would give the overlap.
};

// What collectives cost a mean step.
struct Communication {
  double step_seconds = 0;
  double exposed_seconds = 0;  // With no computing beside them: transfer, and waiting for other ranks.
  // The most of that which the link could be blamed for, where the collectives themselves were timed.
  std::optional<double> link_bound_seconds;
  std::optional<CollectiveTransfer> transfer;
  std::optional<MissedOverlap> missed_overlap;
  std::vector<Source> evidence;
};

// Makes the time of communication unknown, and not 0, where a recording cannot see the job's collectives.
void DropUnseenCommunication(RunAnalysis& run);

// From the best informed source: a replay, the traces of all ranks, timers, some traces, or a profiler's table.
std::optional<Communication> CommunicationOf(const RunAnalysis& run);

// The part of a mean step that is not computing. It is known only where every rank is accounted for, since a rank that
// waits for nobody may be the one that all others wait for.
struct Waiting {
  double step_seconds = 0;
  double share = 0;
  double unmeasured_share = 0;  // An allowance for collectives that nothing timed.
  std::string_view reason;      // Completes "waiting for ...".
};

std::optional<Waiting> WaitingOf(const RunAnalysis& run);

}  // namespace paceline
