#pragma once

#include <string>
#include <string_view>

namespace paceline {

// Whether a terminal would act on it instead of showing it: C0 and C1 controls, line separators, and what reorders
// text.
constexpr bool IsControl(char32_t code) {
  const bool reorders = code == 0x061C || code == 0x200E || code == 0x200F || (code >= 0x2028 && code <= 0x202E) ||
                        (code >= 0x2066 && code <= 0x2069);
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || reorders;
}

// One line of valid UTF-8 with no control characters, so that text from an input cannot drive the terminal.
std::string Printable(std::string_view text);

}  // namespace paceline
