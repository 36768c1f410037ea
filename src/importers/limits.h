#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <string_view>

namespace paceline {

// The limits that cut one input short, for the report to name. docs/limits.md lists them all.
class LimitsPassed {
 public:
  // Notes that the input has, for example, "a table of" over `most` "rows". A repeat is noted once.
  void Note(std::string_view what, size_t most, std::string_view unit);
  void Merge(const LimitsPassed& other);

  bool empty() const { return phrases_.empty(); }
  // `it has a table of over 5,000 rows, which is the limit`
  std::string Describe() const;

 private:
  std::set<std::string> phrases_;
};

}  // namespace paceline
