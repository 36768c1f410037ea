#pragma once

#include <string_view>

namespace paceline {

struct Character {
  char32_t code;
  size_t bytes;
};

// `text` is valid UTF-8.
inline Character FirstCharacter(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t bytes = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  char32_t code = bytes == 1 ? lead : lead & (0x7F >> bytes);
  for (size_t i = 1; i < bytes; ++i) code = code << 6 | (text[i] & 0x3F);
  return {code, bytes};
}

}  // namespace paceline
