#pragma once

#include <string>
#include <vector>

namespace paceline {

// Words, and commands to paste. Renderers never wrap a command in a way that would break it.
struct Advice {
  std::string text;
  std::vector<std::string> commands;
};

}  // namespace paceline
