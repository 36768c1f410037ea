#include "importers/text/envelope.h"

#include <charconv>

#include "base/text.h"
#include "importers/text/timestamp.h"
#include "importers/trace/json_text.h"

namespace paceline {
namespace {

// Takes four hexadecimal digits.
char32_t TakeCodeUnit(std::string_view& text) {
  const std::string_view digits = text.substr(0, 4);
  unsigned unit = '?';
  std::from_chars(digits.data(), digits.data() + digits.size(), unit, 16);
  text.remove_prefix(digits.size());
  return unit;
}

char32_t TakeCodePoint(std::string_view& text) {
  const char32_t first = TakeCodeUnit(text);
  if (first < 0xd800 || first > 0xdfff) return first;
  if (first >= 0xdc00 || !text.starts_with("\\u")) return '?';
  text.remove_prefix(2);
  return 0x10000 + ((first & 0x3ff) << 10) + (TakeCodeUnit(text) & 0x3ff);
}

std::optional<Envelope> OpenDockers(std::string_view line) {
  const std::string_view text = StringAt(AtKey(line, "\"log\""));
  if (text.data() == nullptr || AtKey(line, "\"stream\"").empty()) return std::nullopt;
  Envelope envelope{.clock_seconds = FindTimestamp(StringAt(AtKey(line, "\"time\"")))};
  AppendUnescaped(text, envelope.text);
  envelope.is_partial = !envelope.text.ends_with('\n');
  if (!envelope.is_partial) envelope.text.pop_back();
  return envelope;
}

// The journal's other fields include the process's command line, and are left unread.
Envelope OpenJournals(std::string_view line, std::string_view microseconds) {
  Envelope envelope{.host = ToUtf8(StringAt(AtKey(line, "\"_HOSTNAME\"")), 64)};
  if (const auto time = IntegerAt(microseconds)) envelope.clock_seconds = static_cast<double>(*time) / 1e6;
  const std::string_view message = AtKey(line, "\"MESSAGE\"");
  AppendUnescaped(StringAt(message), envelope.text);
  // A message with colour or redraws is a list of bytes.
  if (message.starts_with('[')) {
    for (const std::string_view byte : Split(Before(message.substr(1), "]"), ","))
      envelope.text += static_cast<char>(IntegerAt(byte).value_or(' '));
  }
  return envelope;
}

}  // namespace

std::optional<Envelope> OpenEnvelope(std::string_view line) {
  if (!line.starts_with('{')) return std::nullopt;
  // Tools that collect Docker's logs write its fields in other orders.
  if (StartsWithAny(line, {"{\"log\":", "{\"stream\":", "{\"time\":"})) {
    if (std::optional<Envelope> envelope = OpenDockers(line)) return envelope;
  }
  const std::string_view time = AtKey(line, "\"__REALTIME_TIMESTAMP\"");
  return time.empty() ? std::nullopt : std::optional(OpenJournals(line, time));
}

void AppendUnescaped(std::string_view escaped, std::string& out) {
  constexpr std::string_view kLetters = "nrtbf";
  while (true) {
    const size_t slash = escaped.find('\\');
    out += escaped.substr(0, slash);
    if (slash == std::string_view::npos || slash + 1 == escaped.size()) return;
    const char kind = escaped[slash + 1];
    escaped.remove_prefix(slash + 2);
    if (kind == 'u') {
      AppendUtf8(TakeCodePoint(escaped), out);
    } else {
      const size_t letter = kLetters.find(kind);
      out += letter == std::string_view::npos ? kind : "\n\r\t\b\f"[letter];
    }
  }
}

}  // namespace paceline
