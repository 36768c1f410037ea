#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/source.h"

// The table that torch.profiler prints.

namespace paceline {

struct ProfileRow {
  std::string name;
  double cpu_seconds = 0;     // With its children.
  double device_seconds = 0;  // Its own.
  double calls = 0;
  Source source;
};

struct Profile {
  std::vector<ProfileRow> rows;
  std::optional<double> cpu_seconds;
  std::optional<double> device_seconds;

  // The row with this prefix that took longest on the CPU; null if there is none.
  const ProfileRow* FindRow(std::string_view prefix) const;
  // 1 if it does not count them.
  double Steps() const;
  // 0 if it does not show how long the profile lasted.
  double StepSeconds() const;
};

}  // namespace paceline
