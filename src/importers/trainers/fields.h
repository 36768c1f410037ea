#pragma once

#include <optional>
#include <string_view>

namespace paceline {

// The value under a key of one line's JSON object or Python dict, without its quotes. Empty if there is none.
std::string_view DictText(std::string_view text, std::string_view key);
std::optional<double> DictNumber(std::string_view text, std::string_view key);

// The value of `key=1`, `key 1`, `"key": "1"` or `key = 1`.
std::optional<double> LooseNumber(std::string_view text, std::string_view key);

std::optional<double> FromMilliseconds(std::optional<double> value);

}  // namespace paceline
