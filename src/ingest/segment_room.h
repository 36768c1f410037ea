#pragma once

#include <cstddef>
#include <optional>
#include <unordered_set>

#include "importers/limits.h"
#include "model/fact.h"

namespace paceline {

// How much one segment may keep. It grows with the processes that write the log, and never with the log's length.
// Each refusal is noted in `passed`.
class SegmentRoom {
 public:
  // Room for one more fact. Some is held back for those that are `vital`: failures, and ranks that join a group.
  bool TakeFact(const Scope& scope, bool vital, LimitsPassed& passed);
  // Room for one more series, as the number of samples that it may keep.
  std::optional<size_t> TakeSeries(const Scope& scope, LimitsPassed& passed);

 private:
  // False for a rank past the limit.
  bool Admit(const Scope& scope, LimitsPassed& passed);

  std::unordered_set<size_t> processes_;
  size_t pids_ = 0;
  size_t facts_ = 0;
  size_t series_ = 0;
};

}  // namespace paceline
