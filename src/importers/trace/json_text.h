#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Picks values out of JSON by searching its text. That is quicker than parsing where few keys are wanted, and still
// works where the profiler has written something invalid.

namespace paceline {

constexpr std::string_view kJsonSpace = " \t\r\n";

// The text from the start of the value of the first such key on; empty if there is none. `key` has its quotes.
std::string_view AtKey(std::string_view json, std::string_view key);

// These read the value at the front of `text`.
std::string_view StringAt(std::string_view text);     // With its escapes.
std::string_view ContainerAt(std::string_view text);  // With its brackets; all the text if it never closes.
std::optional<int64_t> IntegerAt(std::string_view text);
// Exact: a double holds today's microseconds since 1970 only to a quarter.
std::optional<int64_t> MicrosecondsAsNanoseconds(std::string_view text);

}  // namespace paceline
