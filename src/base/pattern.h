#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace paceline {

// The groups of one match, as views of the searched text. Group 0 is the whole match; an unused group is empty.
struct Match {
  static constexpr size_t kMaxGroups = 10;
  std::array<std::string_view, kMaxGroups> groups;
  std::string_view rest;  // What follows the match.

  std::string_view operator[](size_t group) const { return groups[group]; }
  std::string Text(size_t group) const { return std::string(groups[group]); }
  std::optional<double> Number(size_t group) const;
  int Int(size_t group, int otherwise = -1) const;
};

// An RE2 expression over bytes: linear time on any input, in any encoding.
class Pattern {
 public:
  explicit Pattern(std::string_view expression);
  Pattern(Pattern&&) noexcept;
  ~Pattern();

  bool Matches(std::string_view text) const;
  std::optional<Match> Find(std::string_view text) const;
  // The first group of the first match; empty if there is none.
  std::string_view Capture(std::string_view text) const { return Find(text).value_or(Match())[1]; }
  std::vector<Match> FindAll(std::string_view text) const;
  std::string ReplaceAll(std::string_view text, std::string_view replacement) const;

 private:
  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

// Many expressions tried in one pass over the text.
class PatternSet {
 public:
  explicit PatternSet(const std::vector<std::string>& expressions);
  ~PatternSet();

  // Leaves the indices of the expressions that match in `matched`, in no particular order.
  void FindAll(std::string_view text, std::vector<int>& matched) const;

 private:
  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

}  // namespace paceline
