#include "importers/text/timestamp.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <tuple>

#include "base/text.h"

namespace paceline {
namespace {

constexpr size_t kSearchBytes = 48;  // Later times are ETAs, not timestamps.
constexpr int kLeapYear = 2000;      // Stands in for a missing year, so that 29 February exists.

int TwoDigits(std::string_view text, size_t at) {
  const bool found = at + 1 < text.size() && IsDigit(text[at]) && IsDigit(text[at + 1]);
  return found ? (text[at] - '0') * 10 + (text[at + 1] - '0') : -1;
}

// The date that `text` ends with: Y-M-D, M/D/Y, D/M/Y, M/D or glog's MMDD.
std::chrono::year_month_day DateAtEnd(std::string_view text) {
  std::array<int, 3> parts{};  // Last first.
  size_t count = 0;
  size_t end = text.size();
  while (count < parts.size() && end > 0 && IsDigit(text[end - 1])) {
    for (int scale = 1; end > 0 && IsDigit(text[end - 1]) && scale <= 1000; scale *= 10) {
      parts[count] += (text[--end] - '0') * scale;
    }
    ++count;
    if (end == 0 || (text[end - 1] != '-' && text[end - 1] != '/')) break;
    --end;
  }
  auto [day, month, year] = parts;
  if (count == 1) std::tie(month, day) = std::pair(day / 100, day % 100);
  if (count == 3 && day > 31) std::tie(year, month, day) = std::tuple(day, year, month);
  if (month > 12) std::swap(month, day);
  if (year < 100) year += kLeapYear;
  return {std::chrono::year(year), std::chrono::month(month), std::chrono::day(day)};
}

struct Stamp {
  std::chrono::year_month_day date;  // Not ok() if the line has none.
  double seconds_of_day;

  double SecondsSince(std::chrono::sys_days origin) const {
    return seconds_of_day + std::chrono::duration<double>(std::chrono::sys_days(date) - origin).count();
  }
};

std::optional<Stamp> FindStamp(std::string_view text) {
  for (size_t colon = 2; colon < std::min(text.size(), kSearchBytes); ++colon) {
    if (text[colon] != ':' || colon + 3 >= text.size() || text[colon + 3] != ':') continue;
    const int hours = TwoDigits(text, colon - 2);
    const int minutes = TwoDigits(text, colon + 1);
    double seconds = TwoDigits(text, colon + 4);
    if (hours < 0 || minutes < 0 || seconds < 0) continue;
    const std::string_view before = text.substr(0, colon - 2);
    if (ContainsAny(before, {"eta", "ETA", "left", "remain"})) return std::nullopt;

    size_t at = colon + 6;
    if (at < text.size() && (text[at] == '.' || text[at] == ',')) {
      for (double scale = 0.1; ++at < text.size() && IsDigit(text[at]); scale /= 10)
        seconds += (text[at] - '0') * scale;
    }
    return Stamp{DateAtEnd(before.substr(0, before.size() - 1)), (hours * 60 + minutes) * 60 + seconds};
  }
  return std::nullopt;
}

}  // namespace

std::optional<double> FindTimestamp(std::string_view text) {
  const std::optional<Stamp> stamp = FindStamp(text);
  if (!stamp) return std::nullopt;
  return stamp->date.ok() ? stamp->SecondsSince({}) : stamp->seconds_of_day;
}

std::optional<double> FindTimeOfYear(std::string_view text) {
  std::optional<Stamp> stamp = FindStamp(text);
  if (!stamp || !stamp->date.ok()) return std::nullopt;
  const std::chrono::year year(kLeapYear);
  stamp->date = year / stamp->date.month() / stamp->date.day();
  return stamp->SecondsSince(year / 1 / 1);
}

}  // namespace paceline
