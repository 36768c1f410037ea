#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "base/text.h"

namespace paceline {

constexpr bool IsAlphanumeric(char c) { return IsLetter(c) || IsDigit(c); }

// The longest key of a sorted set or map that begins the text, does not end inside a word, and is accepted. Its cost
// does not grow with the number of keys that differ from the text.
template <typename Sorted, typename Accept>
auto FindLongestKey(const Sorted& keys, std::string_view text, Accept accepts) {
  for (std::string_view front = text; !front.empty();) {
    auto entry = keys.upper_bound(front);
    if (entry == keys.begin()) break;
    --entry;
    std::string_view key;
    if constexpr (requires { entry->first; }) {
      key = entry->first;
    } else {
      key = *entry;
    }
    const auto shared = static_cast<size_t>(std::ranges::mismatch(key, front).in1 - key.begin());
    const bool ends_word = shared == text.size() || !IsAlphanumeric(text[shared]);
    if (shared == key.size() && ends_word && accepts(*entry)) return entry;
    front = front.substr(0, std::min(shared, key.size() - 1));
  }
  return keys.end();
}

}  // namespace paceline
