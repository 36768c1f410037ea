#pragma once

#include <cstdint>
#include <string>

namespace paceline {

// Where a fact was read. `line` counts from 1; it is 0 for a flag, a file name or a file that has no lines.
struct Source {
  std::string file;
  int64_t line = 0;
  std::string text;

  bool operator==(const Source&) const = default;
};

}  // namespace paceline
