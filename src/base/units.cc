#include "base/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <vector>

#include "base/text.h"

namespace paceline {
namespace {

constexpr double kLargestFigure = 1e18;  // Products of a few such figures stay finite.

bool StartsWithThousandsGroup(std::string_view text) {
  return text.size() >= 4 && text[0] == ',' && IsDigit(text[1]) && IsDigit(text[2]) && IsDigit(text[3]) &&
         (text.size() == 4 || !IsDigit(text[4]));
}

std::string_view TakeLetters(std::string_view& text) {
  text = Trim(text);
  const std::string_view letters = text.substr(0, std::ranges::find_if_not(text, IsLetter) - text.begin());
  text.remove_prefix(letters.size());
  return letters;
}

std::optional<double> ParseClock(std::string_view text, bool hours_first) {
  double seconds = 0;
  for (int parts = 1; parts <= 3; ++parts) {
    const size_t colon = text.find(':');
    const std::optional<double> value = ParseNumber(text.substr(0, colon));
    if (!value || *value < 0) return std::nullopt;
    seconds = seconds * 60 + *value;
    if (colon == std::string_view::npos) return parts == 2 && hours_first ? seconds * 60 : seconds;
    text.remove_prefix(colon + 1);
  }
  return std::nullopt;
}

std::string WithPrefix(double value, const std::array<std::string_view, 5>& units) {
  size_t unit = 0;
  for (; std::abs(value) >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  std::string digits = FormatNumber(value);
  if (Contains(digits, ".")) {
    digits.erase(digits.find_last_not_of('0') + 1);
    if (digits.ends_with('.')) digits.pop_back();
  }
  return digits + std::string(units[unit]);
}

std::vector<int> VersionParts(std::string_view version) {
  std::vector<int> parts;
  for (const std::string_view part : Split(version, ".")) {
    int value = 0;
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), value);
    if (error != std::errc()) break;
    parts.push_back(value);
    if (end != part.data() + part.size()) break;
  }
  return parts;
}

}  // namespace

std::optional<double> TakeNumber(std::string_view& text) {
  std::string_view rest = text;
  while (!rest.empty() && IsSpace(rest[0])) rest.remove_prefix(1);
  if (rest.empty() || IsLetter(rest[0])) return std::nullopt;

  // Plain decimals are nearly all that logs hold, and this loop is several times faster than from_chars.
  double value = 0;
  size_t at = 0;
  for (; at < rest.size() && IsDigit(rest[at]); ++at) value = value * 10 + (rest[at] - '0');
  const size_t leading_digits = at;
  while (leading_digits >= 1 && leading_digits <= 3 && rest[0] != '0' && StartsWithThousandsGroup(rest.substr(at))) {
    for (size_t i = 1; i <= 3; ++i) value = value * 10 + (rest[at + i] - '0');
    at += 4;
  }
  if (at + 1 < rest.size() && rest[at] == '.' && IsDigit(rest[at + 1])) {
    double scale = 1;
    for (++at; at < rest.size() && IsDigit(rest[at]); ++at, scale *= 10) value = value * 10 + (rest[at] - '0');
    value /= scale;
  }
  if (at == 0 || (at < rest.size() && ToLower(rest[at]) == 'e')) {
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    if (error != std::errc()) return std::nullopt;
    at = end - rest.data();
  }
  if (!(std::abs(value) <= kLargestFigure)) return std::nullopt;
  text = rest.substr(at);
  return value;
}

std::optional<double> LeadingNumber(std::string_view text) { return TakeNumber(text); }

std::optional<double> NumberAfter(std::string_view text, std::string_view marker) {
  return LeadingNumber(After(text, marker));
}

int ToInt(double value) { return static_cast<int>(std::lround(std::clamp(value, -1e9, 1e9))); }

std::optional<double> ParseNumber(std::string_view text) {
  const std::optional<double> value = TakeNumber(text);
  return Trim(text).empty() ? value : std::nullopt;
}

std::optional<int> ParseInt(std::string_view text) {
  const std::optional<double> value = ParseNumber(text);
  if (!value || ToInt(*value) != *value) return std::nullopt;
  return ToInt(*value);
}

std::optional<bool> ParseSwitch(std::string_view text) {
  const std::string word = Lower(Trim(text));
  if (IsOneOf(word, {"1", "true", "yes", "y", "on", "enabled", "with", "✓", "✔"})) return true;
  if (IsOneOf(word, {"0", "false", "no", "n", "off", "disabled", "without", "none", "unset", "-", "✗"})) return false;
  return std::nullopt;
}

std::optional<double> ParseCount(std::string_view text) {
  const std::optional<double> value = TakeNumber(text);
  if (!value || *value < 0) return std::nullopt;
  const std::string unit = Lower(Trim(text));
  if (unit.empty()) return value;
  if (IsOneOf(unit, {"k", "thousand"})) return *value * 1e3;
  if (IsOneOf(unit, {"m", "million"})) return *value * 1e6;
  if (IsOneOf(unit, {"b", "g", "billion"})) return *value * 1e9;
  return std::nullopt;
}

std::optional<double> SecondsPerUnit(std::string_view unit) {
  const std::string word = Lower(unit);
  if (IsOneOf(word, {"s", "sec", "secs", "second", "seconds"})) return 1;
  if (IsOneOf(word, {"ms", "msec", "millisecond", "milliseconds"})) return 1e-3;
  if (IsOneOf(word, {"us", "usec"})) return 1e-6;
  if (word == "ns") return 1e-9;
  if (IsOneOf(word, {"m", "min", "mins", "minute", "minutes"})) return 60;
  if (IsOneOf(word, {"h", "hr", "hrs", "hour", "hours"})) return 3600;
  if (IsOneOf(word, {"d", "day", "days"})) return 86400;
  return std::nullopt;
}

std::optional<double> ParseSeconds(std::string_view text, double bare_unit_seconds) {
  std::optional<double> total;
  double last_unit = 0;
  while (!(text = Trim(text, " \t,")).empty()) {
    const std::string_view part = text;
    const std::optional<double> value = TakeNumber(text);
    if (!value || *value < 0) return std::nullopt;
    if (text.starts_with(':')) {
      const std::string_view digits = Before(part, " ");
      const std::string_view unit = Trim(part.substr(digits.size()));
      const std::optional<double> unit_seconds = unit.empty() ? bare_unit_seconds : SecondsPerUnit(unit);
      const std::optional<double> clock = ParseClock(digits, unit_seconds == 3600);
      return clock && unit_seconds ? std::optional(total.value_or(0) + *clock) : std::nullopt;
    }
    const std::string_view letters = TakeLetters(text);
    if (letters.empty() && !text.empty()) return std::nullopt;
    // The 5 of `1h5` counts in the next smaller unit.
    const std::optional<double> unit = !letters.empty() ? SecondsPerUnit(letters)
                                       : total          ? last_unit / 60
                                                        : bare_unit_seconds;
    if (!unit) return std::nullopt;
    total = total.value_or(0) + *value * *unit;
    last_unit = *unit;
  }
  return total;
}

std::optional<double> ParseBitsPerSecond(std::string_view text) {
  std::optional<double> value = TakeNumber(text);
  text = Trim(text);
  if (!value || *value <= 0 || text.empty()) return std::nullopt;
  if (const size_t prefix = std::string_view("kmgt").find(ToLower(text[0])); prefix != std::string_view::npos) {
    *value *= std::pow(1000, prefix + 1);
    text.remove_prefix(1);
  }
  const std::string unit = Lower(text);
  if (IsOneOf(text, {"B/s", "B/sec", "Bps"}) || StartsWithAny(unit, {"byte"})) return *value * 8;
  if (IsOneOf(unit,
              {"", "b", "be", "e", "bit", "bits", "bps", "b/s", "b/sec", "bit/s", "bits/s", "bit/sec", "bits/sec"})) {
    return value;
  }
  return std::nullopt;
}

std::string FormatNumber(double value) {
  if (value == 0) return "0";
  const int decimals = std::clamp(2 - ToInt(std::floor(std::log10(std::abs(value) * 1.0005))), 0, 6);
  return fmt::format("{:.{}f}", value, decimals);
}

std::string FormatCount(double count) { return WithPrefix(count, {"", "K", "M", "B", "T"}); }

std::string FormatBytes(double bytes) { return WithPrefix(bytes, {" B", " kB", " MB", " GB", " TB"}); }

std::string FormatBitsPerSecond(double bits_per_second) {
  return WithPrefix(bits_per_second, {" bit/s", " kbit/s", " Mbit/s", " Gbit/s", " Tbit/s"});
}

TimeUnit UnitFor(double seconds) {
  if (seconds >= 2 * 3600) return {3600, "h"};
  if (seconds >= 200) return {60, "min"};
  return seconds >= 0.1 || seconds == 0 ? TimeUnit{1, "s"} : TimeUnit{1e-3, "ms"};
}

std::string FormatSeconds(double seconds) {
  const TimeUnit unit = UnitFor(seconds);
  return FormatNumber(seconds / unit.seconds) + " " + unit.name;
}

std::string FormatPercent(double share) { return fmt::format("{:.0f}%", share * 100); }

std::string FormatCalls(double calls) {
  return std::abs(calls - std::round(calls)) < 0.005 ? Plural(std::round(calls), "call")
                                                     : FormatNumber(calls) + " calls";
}

std::string Plural(double count, std::string_view noun) {
  const std::string_view ending = std::round(count) == 1 ? "" : noun.ends_with('s') ? "es" : "s";
  return fmt::format("{:.0f} {}{}", count, noun, ending);
}

int CompareVersions(std::string_view a, std::string_view b) {
  const std::vector<int> left = VersionParts(a);
  const std::vector<int> right = VersionParts(b);
  for (size_t i = 0; i < std::min(left.size(), right.size()); ++i) {
    if (left[i] != right[i]) return left[i] < right[i] ? -1 : 1;
  }
  return 0;
}

}  // namespace paceline
