#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/source.h"

namespace paceline {

// `kKilled` is an end from outside: a signal, the scheduler or the kernel. A log that merely stops is `kUnknown`.
enum class Ending { kUnknown, kRunning, kFinished, kFailed, kKilled };

enum class FailureKind {
  // The job's own.
  kException,
  kCrash,
  kExit,  // With a status other than 0, and no reason given.
  // From outside.
  kSignal,
  kCancellation,
  kTimeLimit,
  kHostMemory,
  kPreemption,
  kNodeFailure,
  // Other checks find the cause of these.
  kKnownError,     // A message that has a finding of its own, such as a CUDA error.
  kHang,           // A collective timed out, or the ranks made no progress.
  kHeartbeat,      // NCCL's watchdog itself was blocked.
  kCommunication,  // Only what follows from a peer's failure is here.
};

struct Failure {
  FailureKind kind = FailureKind::kExit;
  std::string type;  // The exception's class.
  std::string message;
  std::string cause;    // The first exception of its chain.
  std::string frame;    // The innermost of the user's own code: `file:line in function`.
  std::string process;  // What a signal hit, if it was neither a rank nor the launcher.
  std::vector<int> ranks;
  std::string host;
  std::optional<int> exit_status;
  int signal = 0;
  bool is_certain = true;   // Else something that the input lacks may have come before it.
  bool left_peers = false;  // One rank ended while others ran.
  std::vector<Source> evidence;

  bool IsOwn() const { return kind <= FailureKind::kExit; }
  bool IsFromOutside() const { return kind >= FailureKind::kSignal && kind <= FailureKind::kNodeFailure; }
  // Whether a rank's end is the reason why the others waited.
  bool ExplainsWaits() const {
    return IsOwn() ? is_certain
                   : kind == FailureKind::kHostMemory || kind == FailureKind::kNodeFailure ||
                         (kind == FailureKind::kSignal && !ranks.empty());
  }
};

struct Outcome {
  Ending ending = Ending::kUnknown;
  std::optional<Source> source;
  std::optional<Failure> first_failure;
  bool completed_training = false;             // It may have failed afterwards.
  std::optional<double> seconds_without_step;  // Of a job that has not ended, where that is far longer than a step.
  std::vector<Source> shutdown_warnings;
  std::optional<Source> ignored_exception;  // One that the job outlived.

  std::optional<int> attempt;     // From 1, where the launcher started the ranks more than once.
  std::optional<Source> restart;  // Shows that another attempt followed this one.

  bool EndedEarly() const { return ending == Ending::kFailed || ending == Ending::kKilled; }
};

}  // namespace paceline
