#include "importers/text/line_reader.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace paceline {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kLongestLineBytes = 1 << 20;      // Longer lines are read in parts, so that memory stays bounded.
constexpr size_t kLongestPartialBytes = 64 << 10;  // Docker cuts a line into parts of 16 KB.
constexpr size_t kLongestLabelBytes = 60;  // Less text than this before NCCL's prefix is a label, not a message.

// The length of the escape sequence at the front.
size_t EscapeLength(std::string_view text) {
  if (text.size() < 2) return text.size();
  size_t end = 2;
  if (text[1] == '[') {
    while (end < text.size() && text[end] >= 0x20 && text[end] < 0x40) ++end;
    return std::min(end + 1, text.size());
  }
  if (text[1] == ']') return std::min(text.find_first_of("\a\x1b", 2), text.size());
  return std::min<size_t>(text[1] == '(' ? 3 : 2, text.size());
}

bool IsColourOrCursor(std::string_view escape) {
  return escape.size() > 2 && escape[1] == '[' && escape.find_first_not_of("0123456789;", 2) == escape.size() - 1;
}

}  // namespace

LineReader::LineReader(FactSink& sink, LimitsPassed& limits, std::function<void(const Line&)> on_record)
    : on_record_(std::move(on_record)) {
  line_.sink = &sink;
  line_.limits = &limits;
  line_.origin.line = 1;
}

void LineReader::Add(std::string_view chunk) {
  for (size_t end = chunk.find('\n'); end != kNone; end = chunk.find('\n')) {
    ReadSavedLine(unfinished_.empty() ? chunk.substr(0, end) : unfinished_.append(chunk.substr(0, end)));
    if (!line_has_record_ && !envelope_.is_partial) ReadRecord("");
    unfinished_.clear();
    ++line_.origin.line;
    line_has_record_ = false;
    chunk.remove_prefix(end + 1);
  }
  unfinished_ += chunk;
  if (unfinished_.size() < kLongestLineBytes) return;
  const size_t redraw = unfinished_.rfind('\r');
  const size_t end = redraw == kNone || redraw == 0 ? unfinished_.size() : redraw;
  if (end == unfinished_.size()) limits_.Note("a line of", kLongestLineBytes, "bytes");
  ReadLine(std::string_view(unfinished_).substr(0, end));
  unfinished_.erase(0, end);
}

void LineReader::Finish() {
  if (OpenEnvelope(unfinished_)) ReadSavedLine(std::exchange(unfinished_, ""));
  // The rest is a line that its writer never ended, or an envelope that is cut off.
  if (envelope_.is_partial || unfinished_.starts_with(R"({"log":")")) unfinished_ = envelope_.text;
  const size_t last = unfinished_.rfind('\r') + 1;
  ReadLine(std::string_view(unfinished_).substr(0, last));
  line_.origin.may_be_cut = true;
  ReadLine(std::string_view(unfinished_).substr(last));
}

void LineReader::ReadSavedLine(std::string_view text) {
  std::optional<Envelope> next = text.starts_with('{') ? OpenEnvelope(text) : std::nullopt;
  if (!next) return ReadLine(text);
  if (envelope_.is_partial) next->text.insert(0, envelope_.text);
  envelope_ = std::move(*next);
  // The redraws of a bar need not wait for the end of its line.
  const bool waits = envelope_.is_partial && envelope_.text.size() < kLongestPartialBytes;
  const size_t end = waits ? envelope_.text.rfind('\r') + 1 : envelope_.text.size();
  std::ranges::replace(envelope_.text, '\n', '\r');
  ReadLine(std::string_view(envelope_.text).substr(0, end));
  envelope_.text.erase(0, end);
  if (!envelope_.is_partial) envelope_ = {};
}

std::string_view LineReader::RemoveEscapes(std::string_view text) {
  cleaned_.clear();
  while (!text.empty()) {
    size_t length = 1;
    if (text[0] == '\x1b') {
      length = EscapeLength(text);
      if (!IsColourOrCursor(text.substr(0, length))) cleaned_ += '\r';
    } else if (text.starts_with("\xc2\xa0")) {  // A no-break space, from a web page.
      length = 2;
      cleaned_ += ' ';
    } else if (text[0] == '\0') {
      cleaned_ += '\r';
    } else {
      while (length < text.size() && text[length] != '\x1b' && text[length] != '\xc2' && text[length] != '\0') ++length;
      cleaned_ += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return cleaned_;
}

void LineReader::ReadLine(std::string_view text) {
  if (text.find('\x1b') != kNone || text.find('\xc2') != kNone || text.find('\0') != kNone) text = RemoveEscapes(text);
  while (!text.empty()) {
    const std::string_view redraw = text.substr(0, text.find('\r'));
    if (!Trim(redraw).empty()) ReadRedraw(redraw);
    text.remove_prefix(std::min(redraw.size() + 1, text.size()));
  }
}

void LineReader::ReadRedraw(std::string_view text) {
  // mmcv's JSON log holds its whole header in one string.
  if (text.starts_with("{\"env_info\"")) {
    for (const std::string_view part : Split(text, "\\n")) ReadRecord(part);
    return;
  }
  for (size_t next = 0; text.size() > kLongestLabelBytes; text.remove_prefix(next)) {
    if ((next = FindNcclPrefix(text, kLongestLabelBytes)) == kNone) break;
    if (next == kLongestLabelBytes) break;  // The prefix began before the search did.
    ReadRecord(text.substr(0, next));
  }
  ReadRecord(text);
}

void LineReader::ReadRecord(std::string_view text) {
  // A launcher labels a line once, however many redraws follow.
  if (!std::exchange(line_has_record_, true)) {
    Scope& scope = line_.origin.scope;
    scope.host = envelope_.host;
    scope.pid = scope.rank = scope.task = -1;
    line_.clock_seconds = envelope_.clock_seconds;
  }
  while (!text.empty() && IsSpace(text.back())) text.remove_suffix(1);
  line_.text = line_.origin.text = text;
  prefixes_.Strip(line_);
  on_record_(line_);
}

}  // namespace paceline
