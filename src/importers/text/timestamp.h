#pragma once

#include <optional>
#include <string_view>

namespace paceline {

// The time that a logger put near the front of a line, in seconds from an arbitrary origin. Without a date it is the
// time of day.
std::optional<double> FindTimestamp(std::string_view text);
// The same in seconds since the year began, so that loggers with and without a year compare. It needs a date.
std::optional<double> FindTimeOfYear(std::string_view text);

}  // namespace paceline
