#pragma once

#include <optional>

#include "model/source.h"

namespace paceline {

// `kKilled` is an end from outside: a signal, the scheduler or the kernel. A log that merely stops is `kUnknown`.
enum class Ending { kUnknown, kRunning, kFinished, kFailed, kKilled };

struct Outcome {
  Ending ending = Ending::kUnknown;
  std::optional<Source> source;
};

}  // namespace paceline
