#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <vector>

namespace paceline {

// A value from a pickle or from JSON. Containers point at their items, which a pickle may share or even nest in a
// circle.
struct PlainValue {
  enum Kind : uint8_t { kNone, kNumber, kText, kList, kDictionary };

  Kind kind = kNone;
  int64_t number = 0;  // Booleans too. Fractions are dropped.
  std::string_view text;
  std::vector<const PlainValue*> items;  // Of a dictionary: keys and values in turn.

  // These give a kNone for what is not there.
  const PlainValue& operator[](std::string_view key) const;
  const PlainValue& At(size_t index) const;
  // Also of text that holds one.
  std::optional<int64_t> Integer() const;
};

// Owns the values, whose text may point into the bytes that they were read from.
class PlainData {
 public:
  // Throws Error when there are too many.
  PlainValue& Add(PlainValue value);

 private:
  std::deque<PlainValue> values_;
};

// These throw Error. The pickle reader knows numbers, text and containers, and no way to name or call anything.
const PlainValue& ReadPickle(std::string_view bytes, PlainData& data);
const PlainValue& ReadJson(std::string_view text, PlainData& data);

}  // namespace paceline
