#include "importers/trainers/fields.h"

#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool IsQuote(char c) { return c == '"' || c == '\''; }

}  // namespace

std::string_view DictText(std::string_view text, std::string_view key) {
  for (size_t at = text.find(key, 1); at != kNone; at = text.find(key, at + 1)) {
    std::string_view rest = text.substr(at + key.size());
    if (!IsQuote(text[at - 1]) || rest.size() < 3 || !IsQuote(rest[0]) || rest[1] != ':') continue;
    rest = Trim(rest.substr(2));
    if (rest.empty() || !IsQuote(rest[0])) return rest.substr(0, rest.find_first_of(",}"));
    // Without its closing quote, `1h 5m` may be cut to `1h`.
    const size_t end = rest.find(rest[0], 1);
    return end == kNone ? std::string_view() : rest.substr(1, end - 1);
  }
  return {};
}

std::optional<double> DictNumber(std::string_view text, std::string_view key) {
  return ParseNumber(DictText(text, key));
}

std::optional<double> LooseNumber(std::string_view text, std::string_view key) {
  return LeadingNumber(Trim(After(text, key), "\"':= "));
}

std::optional<double> FromMilliseconds(std::optional<double> value) {
  return value ? std::optional(*value / 1000) : std::nullopt;
}

}  // namespace paceline
