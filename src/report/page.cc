#include "report/page.h"

#include "base/characters.h"
#include "base/text.h"

namespace paceline {

std::string Printable(std::string_view text) {
  const std::string valid = ToUtf8(text);
  std::string printable;
  for (std::string_view rest = valid; !rest.empty(); rest.remove_prefix(FirstCharacter(rest).bytes)) {
    const auto [code, bytes] = FirstCharacter(rest);
    const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    const bool is_control = code < 0x20 || (code >= 0x7F && code < 0xA0) || reorders;
    printable += code == '\t' ? " " : is_control ? "?" : rest.substr(0, bytes);
  }
  return printable;
}

std::vector<std::pair<std::string, bool>> SplitAtCode(std::string_view text) {
  std::vector<std::pair<std::string, bool>> pieces = {{}};
  while (!text.empty()) {
    const size_t end = text.find('`', 1);
    if (StartsWithAny(text, {"`paceline ", "`ip ", "`nvidia-smi ", "`df ", "`if rank ", "`with model."}) &&
        end != std::string_view::npos) {
      pieces.insert(pieces.end(), {{std::string(text.substr(1, end - 1)), true}, {}});
      text.remove_prefix(end);
    } else {
      pieces.back().first += text[0];
    }
    text.remove_prefix(1);
  }
  return pieces;
}

}  // namespace paceline
