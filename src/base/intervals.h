#pragma once

#include <cstdint>
#include <vector>

namespace paceline {

inline double Seconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

struct Stretch {
  int64_t start;
  int64_t end;

  int64_t length() const { return end - start; }
};

// A set of moments. It is built with Add, in any order, and then closed; all else needs it closed.
class Intervals {
 public:
  void Add(int64_t start, int64_t end);
  Intervals& Close();

  Intervals Union(const Intervals& other) const;
  Intervals Without(const Intervals& other) const;

  int64_t Length() const;
  int64_t LengthIn(Stretch window) const;
  const std::vector<Stretch>& pieces() const { return pieces_; }

 private:
  std::vector<Stretch> pieces_;
};

}  // namespace paceline
