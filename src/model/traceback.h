#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/source.h"

namespace paceline {

// What the form of a traceback tells of its exception's fate, in rising order of certainty that it ended a process.
enum class Unwinding {
  kNotShown,    // The exception's line stands alone.
  kPartway,     // The frames begin inside a function, as when a handler prints them.
  kToTheTop,    // They begin at the program's first frame.
  kSummarized,  // A launcher repeats it as the reason for a rank's exit.
  kUncaught,    // Only an uncaught exception is printed this way.
};

enum class ExceptionOrigin {
  kScript,
  kHelperProcess,  // A pipe or a queue to a worker process broke.
  kBackend,        // A peer or the store did not answer.
};

struct Traceback {
  Unwinding unwinding = Unwinding::kNotShown;
  ExceptionOrigin origin = ExceptionOrigin::kScript;
  int64_t first_line = 0;              // Of its chain.
  int64_t replaced_line = 0;           // That of the chain's previous exception.
  std::optional<double> time_seconds;  // Where it is not on the exception's line.
  std::string frame;                   // The innermost of the user's own code: `file:line in function`.
  std::optional<Source> frame_source;
  std::string cause;  // The first exception of its chain, as `Class: message`.
};

}  // namespace paceline
