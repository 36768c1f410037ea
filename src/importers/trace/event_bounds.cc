#include "importers/trace/event_bounds.h"

#include <bitset>

#include "importers/trace/json_text.h"

namespace paceline {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool IsJoint(std::string_view text, size_t comma) {
  const size_t before = comma == 0 ? kNone : text.find_last_not_of(kJsonSpace, comma - 1);
  if (before == kNone || text[before] != '}') return false;
  const size_t brace = text.find_first_not_of(kJsonSpace, comma + 1);
  if (brace == kNone || text[brace] != '{') return false;
  const size_t quote = text.find_first_not_of(kJsonSpace, brace + 1);
  return quote != kNone && text[quote] == '"';
}

}  // namespace

size_t FirstJoint(std::string_view text) {
  size_t comma = text.find(',');
  while (comma != kNone && !IsJoint(text, comma)) comma = text.find(',', comma + 1);
  return comma;
}

size_t LastJoint(std::string_view text) {
  size_t comma = text.rfind(',');
  while (comma != kNone && !IsJoint(text, comma)) comma = comma == 0 ? kNone : text.rfind(',', comma - 1);
  return comma;
}

EventBounds MeasureEvent(std::string_view text) {
  if (!text.starts_with('{')) return {EventBounds::kBroken};
  std::bitset<kDeepestNesting + 1> is_array;
  size_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == ',' && (in_string || !is_array[depth]) && IsJoint(text, i)) {
      // A string may end with `}, {`, but then no key follows.
      const size_t after_quote = text.find('"', i) + 1;
      if (after_quote == text.size()) break;
      if (!in_string || std::string_view(",:}] \t\r\n").find(text[after_quote]) == kNone) return {EventBounds::kBroken};
    } else if (in_string) {
      in_string = c != '"';
      if (c == '\\') ++i;
    } else if (c == '"') {
      in_string = true;
    } else if (c == '{' || c == '[') {
      if (++depth > kDeepestNesting) return {EventBounds::kTooDeep};
      is_array[depth] = c == '[';
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return {EventBounds::kWhole, i + 1};
    }
  }
  return {EventBounds::kUnfinished};
}

}  // namespace paceline
