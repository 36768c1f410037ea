#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace paceline {

// A line of output inside a JSON object, as Docker's json-file driver and `journalctl -o json` save it.
struct Envelope {
  std::string text;  // Without its newline.
  std::string host;
  std::optional<double> clock_seconds;
  bool is_partial = false;  // The line goes on in the next envelope.
};

// Nothing for any other line.
std::optional<Envelope> OpenEnvelope(std::string_view line);

// Appends the inside of a JSON string, which may be cut anywhere.
void AppendUnescaped(std::string_view escaped, std::string& out);

}  // namespace paceline
