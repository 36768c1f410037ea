#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/pattern.h"

namespace paceline {

// Finds which of hundreds of expressions match a line. It is for one thread.
//
// One automaton for them all takes longer to build than most logs take to read. So an expression that needs a literal
// is compiled only once a line holds that literal, and just the loose rest share an automaton. And a log repeats itself
// but for its numbers, so the answer is remembered for each shape: the line with all its digits made 0.
class TriggerSet {
 public:
  explicit TriggerSet(const std::vector<std::string>& expressions);

  // Appends the indices of the expressions that match, in rising order.
  void FindAll(std::string_view text, std::vector<int>& matched);

 private:
  struct Trigger {
    std::string expression;
    bool reads_digits;  // So lines of one shape may differ.
    std::optional<Pattern> compiled;
  };
  struct Literal {
    std::string folded;
    int trigger;
  };

  bool Matches(int trigger, std::string_view text);
  // Those that match every line of the shape, and those that read digits and may match some.
  std::vector<int> TriggersOfShape();
  void AddHoldersOfLiterals(std::vector<int>& triggers);

  std::vector<Trigger> triggers_;
  std::unordered_multimap<uint32_t, Literal> literals_;  // By their first four bytes.
  std::bitset<1 << 16> starts_;                          // The hashes of those.
  std::vector<int> loose_;
  std::optional<PatternSet> loose_set_;
  std::unordered_map<std::string, std::vector<int>> shapes_;
  size_t shapes_bytes_ = 0;
  std::string shape_;  // Of the current line.
  std::string folded_;
};

}  // namespace paceline
