#pragma once

#include <initializer_list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "model/facts.h"

namespace paceline {

using Mark = const Fact<Event>*;
using Marks = std::vector<Mark>;

// Orders a run's events across its files. A line without a timestamp lies between the stamped lines around it.
class Timeline {
 public:
  explicit Timeline(const Facts& facts);

  // False also where the order is unknown.
  bool Precedes(Mark a, Mark b) const;
  bool AnyPrecedes(const Marks& marks, Mark b) const;
  // Of several whose order is unknown, the first in the list. Null marks are skipped.
  Mark Earliest(const Marks& marks) const;

 private:
  struct Bounds {
    std::optional<double> earliest;
    std::optional<double> latest;
  };

  std::unordered_map<Mark, Bounds> bounds_;
};

inline bool LiesAbove(const Source& a, const Source& b) { return a.line < b.line && a.file == b.file; }

}  // namespace paceline
