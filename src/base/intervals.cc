#include "base/intervals.h"

#include <algorithm>
#include <utility>

namespace paceline {

void Intervals::Add(int64_t start, int64_t end) {
  if (end <= start) return;
  if (!pieces_.empty() && start >= pieces_.back().start && start <= pieces_.back().end) {
    pieces_.back().end = std::max(pieces_.back().end, end);
  } else {
    pieces_.push_back({start, end});
  }
}

Intervals& Intervals::Close() {
  if (std::ranges::is_sorted(pieces_, {}, &Stretch::start)) return *this;
  std::vector<Stretch> unsorted = std::exchange(pieces_, {});
  std::ranges::stable_sort(unsorted, {}, &Stretch::start);
  for (const Stretch& piece : unsorted) Add(piece.start, piece.end);
  return *this;
}

Intervals Intervals::Union(const Intervals& other) const {
  Intervals both;
  auto next = other.pieces_.begin();
  for (const Stretch& piece : pieces_) {
    for (; next != other.pieces_.end() && next->start < piece.start; ++next) both.Add(next->start, next->end);
    both.Add(piece.start, piece.end);
  }
  for (; next != other.pieces_.end(); ++next) both.Add(next->start, next->end);
  return both;
}

Intervals Intervals::Without(const Intervals& other) const {
  Intervals left;
  auto first = other.pieces_.begin();
  for (auto [start, end] : pieces_) {
    while (first != other.pieces_.end() && first->end <= start) ++first;
    for (auto hole = first; hole != other.pieces_.end() && hole->start < end; ++hole) {
      left.Add(start, hole->start);
      start = hole->end;
    }
    left.Add(start, end);
  }
  return left;
}

int64_t Intervals::Length() const {
  int64_t length = 0;
  for (const Stretch& piece : pieces_) length += piece.length();
  return length;
}

int64_t Intervals::LengthIn(Stretch window) const {
  int64_t length = 0;
  for (auto piece = std::ranges::upper_bound(pieces_, window.start, {}, &Stretch::end);
       piece != pieces_.end() && piece->start < window.end; ++piece) {
    length += std::min(piece->end, window.end) - std::max(piece->start, window.start);
  }
  return length;
}

}  // namespace paceline
