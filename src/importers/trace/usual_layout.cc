#include "importers/trace/usual_layout.h"

#include <bit>
#include <cstring>

namespace paceline {
namespace {

// Signed, so all that is not ASCII is negative. A comparison gives all ones in each byte where it holds.
using Bytes = signed char __attribute__((vector_size(16)));
using Counts = unsigned char __attribute__((vector_size(16)));
using Halves = uint64_t __attribute__((vector_size(16)));
constexpr Bytes kPlaces = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
constexpr int kNowhere = sizeof(Bytes);

[[gnu::always_inline]] inline int FirstHit(Bytes hits) {
  const auto halves = std::bit_cast<Halves>(hits);
  if (halves[0] != 0) return std::countr_zero(halves[0]) / 8;
  return halves[1] != 0 ? 8 + std::countr_zero(halves[1]) / 8 : kNowhere;
}

// Modulo 256.
[[gnu::always_inline]] inline uint8_t SumOf(Counts counts) {
  const auto halves = std::bit_cast<Halves>(counts);
  constexpr uint64_t kEvenBytes = 0x00FF00FF00FF00FF;
  const Halves pairs = (halves & kEvenBytes) + (halves >> 8 & kEvenBytes);
  return (pairs[0] + pairs[1]) * 0x0001000100010001 >> 48;
}

// Up to eight characters, to be compared at once.
struct Literal {
  consteval Literal(const char* text) {
    for (; text[size] != '\0'; ++size) bytes |= static_cast<uint64_t>(text[size]) << 8 * size;
  }

  [[gnu::always_inline]] bool IsAt(const char* text) const {
    uint64_t found = 0;
    std::memcpy(&found, text, sizeof found);
    return (found ^ bytes) << 8 * (sizeof found - size) == 0;
  }

  uint64_t bytes = 0;
  size_t size = 0;
};

// It may look a block past the end, and fails once it is there.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : at_(text.data()), end_(text.data() + text.size()) {}

  bool AtEnd() const { return at_ == end_; }

  [[gnu::always_inline]] bool Take(Literal literal) {
    while (at_ < end_ && (*at_ == ' ' || *at_ == '\n')) ++at_;
    if (at_ >= end_ || !literal.IsAt(at_)) return false;
    at_ += literal.size;
    return true;
  }

  // The key and a string or a number.
  [[gnu::always_inline]] bool TakeField(Literal key, std::string_view& value) {
    if (!Take(key)) return false;
    const bool is_string = *at_ == '"';
    const char* const start = at_ += is_string;
    if (is_string) {
      SkipTo([](Bytes bytes) { return (bytes == '"') | (bytes == '\\') | (bytes < ' '); });
    } else {
      SkipTo([](Bytes bytes) { return (bytes < '-') | (bytes > '9'); });
    }
    value = {start, at_};
    return is_string ? at_ < end_ && *at_++ == '"' : !value.empty();
  }

  [[gnu::always_inline]] bool TakeArguments(std::string_view& arguments) {
    if (!Take("\"args\": ") || !Take("{")) return false;
    const char* const start = at_ - 1;
    if (!TakeRestOfFlatObject()) return false;
    arguments = {start, at_};
    return true;
  }

  // The first closing brace ends it, unless an odd number of quotes shows that to be in a string.
  [[gnu::always_inline]] bool TakeRestOfFlatObject() {
    Counts quotes{};
    Counts open_lists{};
    for (int stop = kNowhere; stop == kNowhere && at_ < end_; at_ += stop) {
      const Bytes bytes = Peek();
      stop = FirstHit((bytes == '}') | (bytes == '{') | (bytes == '\\') | (bytes < '\t'));
      const Bytes inside = kPlaces < static_cast<signed char>(stop);
      quotes -= std::bit_cast<Counts>(inside & (bytes == '"'));
      open_lists += std::bit_cast<Counts>(inside & ((bytes == ']') - (bytes == '[')));
    }
    return SumOf(quotes) % 2 == 0 && SumOf(open_lists) == 0 && Take("}");
  }

 private:
  Bytes Peek() const {
    Bytes bytes;
    std::memcpy(&bytes, at_, sizeof bytes);
    return bytes;
  }

  template <typename Test>
  [[gnu::always_inline]] void SkipTo(Test test) {
    for (int stop = kNowhere; stop == kNowhere && at_ < end_; at_ += stop) stop = FirstHit(test(Peek()));
  }

  const char* at_;
  const char* end_;
};

}  // namespace

// Else the compiler takes the end of so long a chain of tests for rare, and makes it small rather than quick.
[[gnu::hot]] bool ReadUsualLayout(std::string_view array, std::vector<RawEvent>& events, int64_t& untimed) {
  Cursor text(array);
  if (!text.Take("[")) return false;
  RawEvent event;
  do {
    std::string_view phase;
    if (!text.Take("{") || !text.TakeField("\"ph\": ", phase) || !text.Take(",")) return false;
    if (phase != "X") {
      if (!text.TakeRestOfFlatObject()) return false;
      continue;
    }
    std::string_view start;
    std::string_view duration;
    const bool is_usual =
        text.TakeField("\"cat\": ", event.category) && text.Take(",") && text.TakeField("\"name\": ", event.name) &&
        text.Take(",") && text.TakeField("\"pid\": ", event.process) && text.Take(",") &&
        text.TakeField("\"tid\": ", event.thread) && text.Take(",") && text.TakeField("\"ts\": ", start) &&
        text.Take(",") && text.TakeField("\"dur\": ", duration) && text.Take(",") &&
        text.TakeArguments(event.arguments) && text.Take("}");
    if (!is_usual) return false;
    if (event.SetTimes(start, duration)) {
      events.push_back(event);
    } else {
      ++untimed;
    }
  } while (text.Take(","));
  return text.Take("]") && text.AtEnd();
}

}  // namespace paceline
