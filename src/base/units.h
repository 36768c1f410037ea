#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace paceline {

// Reads the finite number at the front, after any spaces, and moves `text` past it. `1,234,567` is one number.
std::optional<double> TakeNumber(std::string_view& text);
std::optional<double> LeadingNumber(std::string_view text);
std::optional<double> NumberAfter(std::string_view text, std::string_view marker);
// Clamps, so that no figure in a file can overflow an int.
int ToInt(double value);

// The Parse functions accept nothing but the whole of `text`.
std::optional<double> ParseNumber(std::string_view text);
std::optional<int> ParseInt(std::string_view text);
std::optional<bool> ParseSwitch(std::string_view text);
// `22.2M`, `7 B`, `124,439,808`.
std::optional<double> ParseCount(std::string_view text);
// `0.4s`, `1h5m`, `27:56`, `1 day, 2:03:04`. A bare number counts in `bare_unit_seconds`, and `A:B` is hours and
// minutes only if that unit is an hour.
std::optional<double> ParseSeconds(std::string_view text, double bare_unit_seconds = 1);
std::optional<double> SecondsPerUnit(std::string_view unit);
// `625mbit`, `1 Gbps`, `10GbE`, `110 MB/s`.
std::optional<double> ParseBitsPerSecond(std::string_view text);

// Three significant digits, with no exponent.
std::string FormatNumber(double value);
std::string FormatCount(double count);
std::string FormatBytes(double bytes);
std::string FormatBitsPerSecond(double bits_per_second);
std::string FormatSeconds(double seconds);
std::string FormatPercent(double share);
// `1 call`, `40 calls`; or `2.33 calls`, as the mean of several steps.
std::string FormatCalls(double calls);
// `1 host`, `2 hosts`.
std::string Plural(double count, std::string_view noun);

// Orders `1.11.0` after `1.9`. Returns 0 when one is a leading part of the other, as `2.0` is of `2.0.1+cu118`.
int CompareVersions(std::string_view a, std::string_view b);

struct TimeUnit {
  double seconds;
  const char* name;
};
// The one that FormatSeconds uses.
TimeUnit UnitFor(double seconds);

}  // namespace paceline
