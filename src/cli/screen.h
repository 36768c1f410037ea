#pragma once

#include <chrono>
#include <vector>

#include "report/live_view.h"

namespace paceline {

// The whole terminal, through ncurses, which sends only what has changed. It is given back as it was.
class Screen {
 public:
  // Whether standard output is a terminal that can move its cursor.
  static bool IsAvailable();

  Screen();
  Screen(const Screen&) = delete;
  ~Screen();

  // Shows the blocks for so long. Returns false as soon as the user quits.
  bool Show(const std::vector<ViewBlock>& blocks, std::chrono::milliseconds time);
};

}  // namespace paceline
