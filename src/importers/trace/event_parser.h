#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace paceline {

// A complete event, as views into the text that it was parsed from. Names keep their escapes.
struct RawEvent {
  std::string_view category;
  std::string_view name;
  std::string_view process;
  std::string_view thread;
  std::string_view arguments;
  int64_t start = 0;
  int64_t duration = 0;

  // From their text in microseconds. Returns false if they are missing or absurd.
  bool SetTimes(std::string_view start_text, std::string_view duration_text);
};

class EventParser {
 public:
  // This many bytes after the text must be readable.
  static constexpr size_t kPadding = 64;

  EventParser();
  ~EventParser();

  // These return false, and have no events, unless the text is valid and nothing follows it.
  bool ParseArray(std::string_view text);
  bool ParseObject(std::string_view text);

  const std::vector<RawEvent>& events() const { return events_; }
  // Complete events whose times are missing or absurd.
  int64_t untimed() const { return untimed_; }

 private:
  struct Simdjson;

  template <typename Read>
  bool Parse(std::string_view text, Read read);

  std::unique_ptr<Simdjson> simdjson_;
  std::vector<RawEvent> events_;
  int64_t untimed_ = 0;
};

}  // namespace paceline
