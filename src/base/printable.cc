#include "base/printable.h"

#include "base/characters.h"
#include "base/text.h"

namespace paceline {

std::string Printable(std::string_view text) {
  const std::string valid = ToUtf8(text);
  std::string printable;
  for (std::string_view rest = valid; !rest.empty(); rest.remove_prefix(FirstCharacter(rest).bytes)) {
    const auto [code, bytes] = FirstCharacter(rest);
    printable += code == '\t' ? " " : IsControl(code) ? "?" : rest.substr(0, bytes);
  }
  return printable;
}

}  // namespace paceline
