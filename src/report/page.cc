#include "report/page.h"

#include "base/text.h"

namespace paceline {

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
