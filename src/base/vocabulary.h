#pragma once

#include <string>
#include <string_view>
#include <unordered_set>

namespace paceline {

// A set of words, regardless of case. A text that is put together from them holds nothing else.
class Vocabulary {
 public:
  explicit Vocabulary(std::string_view text = "") { Add(text); }

  // Takes each run of letters as a word.
  void Add(std::string_view text);
  // Also in the plural, with -ed or with -ing.
  bool Has(std::string_view word) const;
  // Whether the text has only these words, numbers and punctuation, as `bf16-mixed` or `OpType(ms)` may.
  bool Covers(std::string_view text) const;

 private:
  bool HasCompound(std::string_view letters) const;

  std::unordered_set<std::string> words_;
};

// `OpType` is `Op` and `Type`, and `TCPStore` is `TCP` and `Store`. Returns the first, and moves `letters` past it.
std::string_view TakeCamelCaseWord(std::string_view& letters);

}  // namespace paceline
