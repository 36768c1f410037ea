#include "base/text.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

namespace paceline {
namespace {

// Lines and markers are short, and memmem's set-up costs more than its search. This tests a marker's first and last
// byte at 16 places at once.
size_t Find(std::string_view text, std::string_view part) {
  using Bytes = char __attribute__((vector_size(16)));
  using Halves = uint64_t __attribute__((vector_size(16)));
  if (part.size() < 2 || text.size() < part.size()) return part.size() == 1 ? text.find(part[0]) : text.find(part);
  const size_t places = text.size() - part.size() + 1;
  size_t at = 0;
  for (; places >= sizeof(Bytes) && at < places; at += sizeof(Bytes)) {
    at = std::min(at, places - sizeof(Bytes));  // The last sixteen overlap those before.
    Bytes first;
    Bytes last;
    std::memcpy(&first, text.data() + at, sizeof first);
    std::memcpy(&last, text.data() + at + part.size() - 1, sizeof last);
    const auto hits = std::bit_cast<Halves>((first == part.front()) & (last == part.back()));
    if ((hits[0] | hits[1]) == 0) continue;
    for (size_t half = 0; half < 2; ++half) {
      for (uint64_t bits = (half == 0 ? hits[0] : hits[1]) & 0x0101010101010101; bits != 0; bits &= bits - 1) {
        const size_t place = at + 8 * half + std::countr_zero(bits) / 8;
        if (std::memcmp(text.data() + place, part.data(), part.size()) == 0) return place;
      }
    }
  }
  for (; at < places; ++at) {
    if (text[at] == part.front() && text.substr(at).starts_with(part)) return at;
  }
  return std::string_view::npos;
}
static_assert(std::endian::native == std::endian::little);

// The length of the well-formed UTF-8 sequence at the front, or 0.
size_t SequenceLength(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (bytes.size() < length) return 0;
  for (size_t i = 1; i < length; ++i) {
    if ((bytes[i] & 0xC0) != 0x80) return 0;
  }
  const auto second = static_cast<unsigned char>(bytes[1]);
  const bool overlong = (lead == 0xE0 && second < 0xA0) || (lead == 0xF0 && second < 0x90);
  const bool out_of_range = (lead == 0xED && second > 0x9F) || (lead == 0xF4 && second > 0x8F);
  return overlong || out_of_range ? 0 : length;
}

}  // namespace

bool Contains(std::string_view text, std::string_view part) { return Find(text, part) != std::string_view::npos; }

bool ContainsAny(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return Contains(text, part); });
}

std::string_view After(std::string_view text, std::string_view marker) {
  const size_t at = Find(text, marker);
  return at == std::string_view::npos ? std::string_view() : text.substr(at + marker.size());
}

std::string_view Before(std::string_view text, std::string_view marker) { return text.substr(0, Find(text, marker)); }

std::string_view Trim(std::string_view text, std::string_view characters) {
  // find_first_not_of would call memchr for each character.
  const auto is_trimmed = [&](char c) {
    return std::ranges::any_of(characters, [c](char trimmed) { return c == trimmed; });
  };
  while (!text.empty() && is_trimmed(text.front())) text.remove_prefix(1);
  if (text.empty()) return {};
  while (is_trimmed(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = ToLower(c);
  return lower;
}

std::vector<std::string_view> Split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t at = Find(text, separator); at != std::string_view::npos; at = Find(text, separator)) {
    parts.push_back(Trim(text.substr(0, at)));
    text.remove_prefix(at + separator.size());
  }
  parts.push_back(Trim(text));
  return parts;
}

std::vector<std::string_view> Words(std::string_view text) {
  std::vector<std::string_view> words;
  while (!(text = Trim(text)).empty()) {
    words.push_back(text.substr(0, std::ranges::find_if(text, IsSpace) - text.begin()));
    text.remove_prefix(words.back().size());
  }
  return words;
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

void AppendUtf8(char32_t code_point, std::string& out) {
  if (code_point < 0x80) {
    out += static_cast<char>(code_point);
    return;
  }
  const int tail = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  out += static_cast<char>((0xFF80 >> tail) | (code_point >> (6 * tail)));
  for (int i = tail - 1; i >= 0; --i) out += static_cast<char>(0x80 | ((code_point >> (6 * i)) & 0x3F));
}

std::string ToUtf8(std::string_view bytes, size_t max_bytes) {
  std::string out;
  while (!bytes.empty()) {
    const size_t length = SequenceLength(bytes);
    if (out.size() + (length == 0 ? 2 : length) > max_bytes) break;
    if (length == 0) {
      AppendUtf8(static_cast<unsigned char>(bytes[0]), out);
    } else {
      out += bytes.substr(0, length);
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

std::string ShellQuote(std::string_view word) {
  const auto is_plain = [](char c) { return IsWordChar(c) || Contains("-./:,=@+", {&c, 1}); };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

}  // namespace paceline
