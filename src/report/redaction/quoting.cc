#include "report/redaction/quoting.h"

#include <algorithm>

#include "base/text.h"

namespace paceline {
namespace {

bool IsAmong(char c, std::string_view characters) { return characters.find(c) != std::string_view::npos; }

// What follows a comma or a semicolon: `B=1`, `"key"`. Anything else may be the rest of a value.
bool BeginsItem(std::string_view rest) {
  const size_t name = std::ranges::find_if_not(rest, IsWordChar) - rest.begin();
  if (name > 0) return name + 1 < rest.size() && rest[name] == '=' && rest[name + 1] != '=';
  return rest.empty() || IsSpace(rest[0]) || IsQuote(rest[0]) || rest.starts_with("\\\"");
}

}  // namespace

size_t ClosingQuote(std::string_view text, size_t start) {
  // As in JSON that is itself inside a string.
  const bool is_escaped = start > 0 && text[start - 1] == '\\';
  for (size_t i = start + 1; i < text.size(); ++i) {
    if (text[i] == '\\' && !is_escaped) {
      ++i;
    } else if (text[i] == text[start] && (!is_escaped || text[i - 1] == '\\')) {
      // Before a letter it is an apostrophe, or it opens an inner quote.
      if (i + 1 == text.size() || !IsWordChar(text[i + 1])) return i;
    }
  }
  return text.size();
}

size_t EndOfWord(std::string_view text, size_t start) {
  int depth = 0;
  size_t i = start;
  for (; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') {
      if (i != start || !text.substr(i).starts_with("\\\"")) ++i;
    } else if (IsQuote(c)) {
      i = ClosingQuote(text, i);
    } else if (IsAmong(c, "([{") || IsAmong(c, ")]}")) {
      depth = IsAmong(c, "([{") ? depth + 1 : std::max(0, depth - 1);
    } else if (depth == 0 && (IsSpace(c) || c == '\n' || (IsAmong(c, ",;") && BeginsItem(text.substr(i + 1))))) {
      break;
    }
  }
  return std::min(i, text.size());
}

std::string_view Unquoted(std::string_view word) {
  const auto count = [&](std::string_view characters) {
    return std::ranges::count_if(word, [&](char c) { return IsAmong(c, characters); });
  };
  for (auto unopened = count(")]}") - count("([{"); !word.empty(); word.remove_suffix(1)) {
    if (!IsAmong(word.back(), ".,:;`") && !(IsAmong(word.back(), ")]}") && unopened-- > 0)) break;
  }
  if (word.starts_with("\\\"")) word = Trim(word, "\\\"");
  if (word.empty() || !IsQuote(word[0])) return word;
  const char quote = word[0];
  return Trim(word, {&quote, 1});
}

}  // namespace paceline
