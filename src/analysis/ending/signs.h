#pragma once

#include <set>

#include "analysis/ending/timeline.h"
#include "model/run.h"

namespace paceline {

constexpr double kLongestAftermathSeconds = 300;  // A scheduler gives a job far less time to end.

// A run's events, sorted by what each says of its end. Failures that training outlived are set aside.
struct EndingSigns {
  EndingSigns(const Run& run, const Timeline& timeline);

  // The script's own exceptions, by how sure it is that they ended a process.
  Marks fatal_errors;
  Marks printed_errors;   // A handler may have printed these.
  Marks doubtful_errors;  // Other output went on after them.
  Marks helper_errors;    // A worker process had gone.
  Marks backend_errors;   // Exceptions about a peer or the store.

  Marks known_errors;  // Messages that have a finding of their own.
  Marks lost_peers;
  Marks timeouts;

  Marks crashes;
  Marks aborts;  // SIGABRT, with which NCCL also ends a rank that waited.
  Marks exits;   // With a status above 0, or with none given.
  Marks kills;

  Mark finish = nullptr;  // The surest sign that training is complete.
  std::set<Mark> outlived;
};

// The signal that a mark reports; 0 if it reports none.
int SignalOf(Mark mark);
// Whether torchrun's agent raised this exception, and no rank.
bool IsLaunchersError(Mark exception);
// Whether the message is part of that exception's traceback.
bool IsPartOf(Mark message, Mark exception);

}  // namespace paceline
