#include "importers/trace/json_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/text.h"

namespace paceline {
namespace {

// Sums and differences of two times must fit in 63 bits. This is the year 2096.
constexpr int64_t kLargestMicroseconds = 4'000'000'000'000'000;

std::string_view SkipSpace(std::string_view text) {
  while (!text.empty() && (IsSpace(text[0]) || text[0] == '\r' || text[0] == '\n')) text.remove_prefix(1);
  return text;
}

std::string_view Unquoted(std::string_view text) { return text.substr(text.starts_with('"') ? 1 : 0); }

// The value of the eight digits at `text`, if they are that. It joins them in pairs, fours and eights.
std::optional<int64_t> EightDigitsAt(const char* text) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  uint64_t digits = 0;
  std::memcpy(&digits, text, sizeof digits);
  digits ^= '0' * kEachByte;
  if (((digits + 6 * kEachByte) | digits) & (0xF0 * kEachByte)) return std::nullopt;
  digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
  digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF;
  return static_cast<uint32_t>(digits * 10000 + (digits >> 32));
}

}  // namespace

std::string_view AtKey(std::string_view json, std::string_view key) {
  while (!(json = SkipSpace(After(json, key))).empty()) {
    if (json.starts_with(':')) return SkipSpace(json.substr(1));
  }
  return {};
}

std::string_view StringAt(std::string_view text) {
  if (!text.starts_with('"')) return {};
  size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return text.substr(1, end - 1);
}

std::string_view ContainerAt(std::string_view text) {
  if (!text.starts_with('{') && !text.starts_with('[')) return {};
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      i += StringAt(text.substr(i)).size() + 1;
    } else if (text[i] == '{' || text[i] == '[') {
      ++depth;
    } else if ((text[i] == '}' || text[i] == ']') && --depth == 0) {
      return text.substr(0, i + 1);
    }
  }
  return text;
}

std::optional<int64_t> IntegerAt(std::string_view text) {
  text = Unquoted(text);
  int64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) return std::nullopt;
  return value;
}

std::optional<int64_t> MicrosecondsAsNanoseconds(std::string_view text) {
  text = Unquoted(text);
  const char* const end = text.data() + text.size();
  const bool is_negative = text.starts_with('-');
  const char* const first = text.data() + is_negative;
  const char* next = first;
  int64_t whole = 0;
  if (const std::optional<int64_t> leading = end - next >= 8 ? EightDigitsAt(next) : std::nullopt) {
    whole = *leading;
    next += 8;
  }
  for (; next != end && IsDigit(*next) && whole <= kLargestMicroseconds; ++next) whole = 10 * whole + (*next - '0');
  if (next == first || whole > kLargestMicroseconds) return std::nullopt;
  int64_t fraction = 0;
  if (next != end && *next == '.') {
    // A tenth of a nanosecond is read too, for files that were saved again through doubles.
    for (int64_t weight = 1000; ++next != end && IsDigit(*next); weight /= 10) fraction += (*next - '0') * weight;
  }
  if (next == end || (*next != 'e' && *next != 'E'))
    return (is_negative ? -1 : 1) * (whole * 1000 + (fraction + 5) / 10);
  double value = 0;
  std::from_chars(text.data(), end, value);
  return std::abs(value) <= kLargestMicroseconds ? std::optional(std::llround(value * 1000)) : std::nullopt;
}

}  // namespace paceline
