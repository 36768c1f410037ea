#include "model/profile.h"

#include <algorithm>

namespace paceline {

// Newer tables list a step twice, once for each side; the CPU's row has the wall time.
const ProfileRow* Profile::FindRow(std::string_view prefix) const {
  const ProfileRow* found = nullptr;
  for (const ProfileRow& row : rows) {
    if (row.name.starts_with(prefix) && row.calls > 0 && (found == nullptr || row.cpu_seconds > found->cpu_seconds))
      found = &row;
  }
  return found;
}

double Profile::Steps() const {
  const ProfileRow* counter = FindRow("ProfilerStep");
  if (counter == nullptr) counter = FindRow("Optimizer.step");
  return counter != nullptr ? counter->calls : 1;
}

double Profile::StepSeconds() const {
  const ProfileRow* step = FindRow("ProfilerStep");
  const bool has_wall_time = step != nullptr && step->cpu_seconds > 0;
  return (has_wall_time ? step->cpu_seconds : std::max(cpu_seconds, device_seconds).value_or(0)) / Steps();
}

}  // namespace paceline
