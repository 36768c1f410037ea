#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/fact.h"

namespace paceline {

// What a column of a typed table holds, going by its name.
struct Column {
  enum Kind {
    kText,
    kIgnored,    // Derived or unreliable: speed-up, ETA, loss.
    kCount,      // `measure` says of what.
    kTime,       // `measure` says of what, if the name does.
    kPhaseTime,  // Of one step; `phase` says which part.
    kStepRate,
    kSampleRate,
    kRankIndex,
    kStepIndex,
  };

  std::string name;
  Kind kind = kText;
  std::optional<Measure> measure;
  Phase phase = Phase::kStep;
  double unit_seconds = 1;
  bool says_count = false;  // Such as `GPUs` or `num_gpu`, unlike `GPU`.
  bool per_rank = false;    // A rate of one GPU.

  bool IsTiming() const { return kind == kTime || kind == kPhaseTime || kind == kStepRate || kind == kSampleRate; }
};

Column ClassifyColumn(std::string_view name);

}  // namespace paceline
