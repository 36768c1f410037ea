#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace paceline {

// What can be told of an RE2 expression without compiling it. It errs only towards letting more text through.
struct TriggerOutline {
  // Every match holds one of these, if case is ignored. Empty if no such list is known.
  std::vector<std::string> literals;
  // The expression with any digit allowed wherever it asks for a certain one. Unchanged if it never does.
  std::string for_any_digits;
};

TriggerOutline OutlineOf(std::string_view expression);

// The length of the shortest; 0 if there are none.
size_t ShortestOf(const std::vector<std::string>& literals);

}  // namespace paceline
