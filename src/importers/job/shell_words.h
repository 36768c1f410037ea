#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace paceline {

// A longer value is not expanded: `A=$A$A` on every line would double each time.
constexpr size_t kLongestExpansionBytes = 4096;

using ShellVariables = std::map<std::string, std::string, std::less<>>;

// Splits a command as a shell would, without running anything. Known variables are expanded and others kept as
// written. `&&`, `;` and `|` become a word `;`, and a comment is dropped.
std::vector<std::string> ShellWords(std::string_view text, const ShellVariables& variables);

}  // namespace paceline
