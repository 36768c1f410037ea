#include "report/redaction/random_words.h"

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr size_t kShortestKey = 5;
constexpr size_t kShortestKeyOfLetters = 12;
constexpr size_t kLongestWord = 20;
constexpr int kMostShortWords = 3;  // `ncclCommInitRankDtoH` has fewer than a key of that length.

bool AreRandomLetters(std::string_view letters, const Vocabulary& words) {
  static const Pattern unspeakable("(?i)[b-df-hj-np-tv-xz]{6}");
  if (letters.size() < kShortestKeyOfLetters) return false;
  for (int short_words = 0; !letters.empty();) {
    const std::string_view word = TakeCamelCaseWord(letters);
    short_words += word.size() <= 2 ? 1 : 0;
    if (short_words > kMostShortWords) return true;
    if (!words.Has(word) && (word.size() >= kLongestWord || unspeakable.Matches(word))) return true;
  }
  return false;
}

}  // namespace

bool LooksRandom(std::string_view run, const Vocabulary& words) {
  static const Pattern pointer("^0x[[:xdigit:]]{1,16}$");
  static const Pattern hash("^[[:xdigit:]]{8,}$");
  static const Pattern exponent(R"(^\d+[eE]\d{1,3}$)");
  static const Pattern pieces(R"(([A-Za-z]*)(\d*))");
  if (run.size() < kShortestKey) return false;
  if (std::ranges::all_of(run, IsDigit)) return run.size() >= kLongestWord;
  if (std::ranges::all_of(run, IsLetter)) return !words.Covers(run) && AreRandomLetters(run, words);
  if (pointer.Matches(run) || exponent.Matches(run)) return false;
  if (hash.Matches(run)) return true;
  if (words.Covers(run)) return false;
  // Code has short numbers between whole words, as in `Qwen2Attention`, or after any letters, as in `fc12`.
  int count = 0;
  bool has_fragment = false;
  for (const Match& piece : pieces.FindAll(run)) {
    if (piece[2].size() > 3 || AreRandomLetters(piece[1], words)) return true;
    count += piece[0].empty() ? 0 : 1;
    has_fragment |= !piece[1].empty() && piece[1].size() < 4 && !words.Has(piece[1]);
  }
  return count > 3 || (count > 1 && has_fragment);
}

}  // namespace paceline
