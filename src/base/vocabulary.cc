#include "base/vocabulary.h"

#include <algorithm>

#include "base/text.h"

namespace paceline {
namespace {

constexpr size_t kLongestNumberDigits = 15;  // A card's number has 16.
constexpr int kMostShortPieces = 3;          // As in `enp129s0f0np0`. With more, any key could be spelt.

std::string_view TakeWhile(std::string_view& text, bool (*is_part)(char)) {
  const std::string_view run = text.substr(0, std::ranges::find_if_not(text, is_part) - text.begin());
  text.remove_prefix(run.size());
  return run;
}

// Such as a progress bar's blocks, a frame's lines and an ellipsis.
bool StartsWithSymbol(std::string_view text) { return text.size() >= 3 && text[0] == '\xe2'; }

}  // namespace

std::string_view TakeCamelCaseWord(std::string_view& letters) {
  size_t end = 1;
  for (; end < letters.size(); ++end) {
    const bool precedes_lower = end + 1 < letters.size() && !IsUpper(letters[end + 1]);
    if (IsUpper(letters[end]) && (!IsUpper(letters[end - 1]) || precedes_lower)) break;
  }
  const std::string_view word = letters.substr(0, end);
  letters.remove_prefix(word.size());
  return word;
}

void Vocabulary::Add(std::string_view text) {
  while (!text.empty()) {
    const std::string_view word = TakeWhile(text, IsLetter);
    word.empty() ? text.remove_prefix(1) : void(words_.insert(Lower(word)));
  }
}

bool Vocabulary::Has(std::string_view word) const {
  const std::string lower = Lower(word);
  const auto has_stem = [&](std::string_view ending) {
    if (lower.size() < ending.size() + 3 || !lower.ends_with(ending)) return false;
    const std::string stem = lower.substr(0, lower.size() - ending.size());
    return words_.contains(stem) || (ending != "s" && words_.contains(stem + "e"));
  };
  return words_.contains(lower) || has_stem("s") || has_stem("es") || has_stem("ed") || has_stem("ing");
}

bool Vocabulary::HasCompound(std::string_view letters) const {
  if (Has(letters)) return true;
  for (int short_words = 0; !letters.empty();) {
    const std::string_view word = TakeCamelCaseWord(letters);
    short_words += word.size() <= 2 ? 1 : 0;
    if (!Has(word) || short_words > 2) return false;
  }
  return true;
}

bool Vocabulary::Covers(std::string_view text) const {
  int short_pieces = 0;
  for (char before = ' '; !text.empty();) {
    const char first = text[0];
    if (IsLetter(first)) {
      const std::string_view letters = TakeWhile(text, IsLetter);
      short_pieces += letters.size() <= 2 && letters != "x" ? 1 : 0;
      if (!HasCompound(letters) || short_pieces > kMostShortPieces) return false;
    } else if (IsDigit(first)) {
      if (TakeWhile(text, IsDigit).size() > kLongestNumberDigits && before != '.') return false;
    } else if (StartsWithSymbol(text)) {
      text.remove_prefix(3);
    } else if (static_cast<unsigned char>(first) >= 0x80) {
      return false;
    } else {
      if (Contains(" \t,_", {&first, 1})) short_pieces = 0;
      text.remove_prefix(1);
    }
    before = first;
  }
  return true;
}

}  // namespace paceline
