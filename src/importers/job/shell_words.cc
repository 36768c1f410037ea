#include "importers/job/shell_words.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace paceline {
namespace {

// Takes `$NAME`, `${NAME}`, `${NAME:-default}` or `$(command)` from the front, and returns its value.
std::string_view TakeExpansion(std::string_view& text, const ShellVariables& variables) {
  std::string_view written;
  std::string_view name;
  if (StartsWithAny(text, {"${", "$("})) {
    written = text.substr(0, std::min(text.find(text[1] == '{' ? '}' : ')'), text.size() - 1) + 1);
    if (text[1] == '{') name = Trim(written, "${}");
  } else {
    name = text.substr(1, std::find_if_not(text.begin() + 1, text.end(), IsWordChar) - text.begin() - 1);
    written = text.substr(0, name.size() + 1);
  }
  text.remove_prefix(written.size());
  const auto known = variables.find(Before(name, ":-"));
  if (known != variables.end() && known->second.size() <= kLongestExpansionBytes) return known->second;
  return Contains(name, ":-") ? After(name, ":-") : written;
}

}  // namespace

std::vector<std::string> ShellWords(std::string_view text, const ShellVariables& variables) {
  std::vector<std::string> words;
  std::string word;
  const auto end_word = [&] {
    if (!word.empty()) words.push_back(std::exchange(word, {}));
  };
  char quote = 0;
  while (!text.empty()) {
    const char c = text[0];
    if (c == '$' && quote != '\'') {
      const bool splits = quote == 0 && !Contains(word, "=") && !text.starts_with("$(");
      for (const char expanded : TakeExpansion(text, variables))
        splits&& IsSpace(expanded) ? end_word() : word.push_back(expanded);
      continue;
    }
    text.remove_prefix(1);
    if (quote != 0) {
      c == quote ? void(quote = 0) : word.push_back(c);
    } else if ((c == '"' || c == '\'') && text.find(c) != std::string_view::npos) {
      quote = c;
    } else if (c == '#' && word.empty() && !words.empty()) {
      break;
    } else if (IsSpace(c) || c == '`' || c == '\\') {
      end_word();
    } else if (c == ';' || c == '|' || c == '&') {
      end_word();
      words.emplace_back(";");
    } else {
      word += c;
    }
  }
  end_word();
  return words;
}

}  // namespace paceline
