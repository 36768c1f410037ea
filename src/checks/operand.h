#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "base/text.h"

namespace paceline {

// A host, an address or an interface from the input, as an argument of a command that we suggest. Quotes stop only the
// shell: the program would still take `-e` for an option, and nft and echo read their arguments as a language. No real
// name needs any of that, so such a one gives way to the placeholder.
inline std::string Operand(std::string_view name, std::string_view placeholder) {
  const auto is_of_name = [](char c) { return IsWordChar(c) || Contains("-.:/%@", {&c, 1}); };
  return std::string(!name.empty() && name[0] != '-' && std::ranges::all_of(name, is_of_name) ? name : placeholder);
}

}  // namespace paceline
