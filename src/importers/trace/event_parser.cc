#include "importers/trace/event_parser.h"

#define SIMDJSON_DEVELOPMENT_CHECKS 0
#include <simdjson.h>

#include "importers/trace/json_text.h"
#include "importers/trace/usual_layout.h"

namespace paceline {
namespace {

namespace json = simdjson::ondemand;

constexpr int64_t kLongestEventNanoseconds = 1'000'000'000'000'000;  // Eleven days.

static_assert(EventParser::kPadding >= simdjson::SIMDJSON_PADDING);

// A token comes with the space that follows it.
[[gnu::always_inline]] inline std::string_view TokenOf(json::value& value) {
  std::string_view token = value.raw_json_token();
  while (!token.empty() && static_cast<unsigned char>(token.back()) <= ' ') token.remove_suffix(1);
  return token;
}

[[gnu::always_inline]] inline std::string_view TextOf(json::value& value) {
  const std::string_view token = TokenOf(value);
  return token.size() >= 2 && token[0] == '"' ? token.substr(1, token.size() - 2) : token;
}

// Returns false if the JSON is invalid. Only an array moves past the unread rest of an object by itself.
bool ReadEvent(json::object object, bool is_in_array, std::vector<RawEvent>& events, int64_t& untimed) {
  RawEvent event;
  std::string_view phase;
  std::string_view start;
  std::string_view duration;
  for (auto entry : object) {
    json::field field;
    if (std::move(entry).get(field) != simdjson::SUCCESS) return false;
    // The padding makes it safe to look at the first bytes of any key.
    const auto is = [key = field.key().raw()](std::string_view name) {
      return std::string_view(key, name.size()) == name;
    };
    json::value& value = field.value();
    if (is("ph\"")) {
      phase = TextOf(value);
      // Half of all events are flows, and simdjson skips the rest of one quickly.
      if (phase != "X" && is_in_array) return true;
    } else if (is("cat\"")) {
      event.category = TextOf(value);
    } else if (is("name\"")) {
      event.name = TextOf(value);
    } else if (is("pid\"")) {
      event.process = TextOf(value);
    } else if (is("tid\"")) {
      event.thread = TextOf(value);
    } else if (is("ts\"")) {
      start = value.raw_json_token();
    } else if (is("dur\"")) {
      duration = value.raw_json_token();
    } else if (json::object arguments; is("args\"") && value.get(arguments) == simdjson::SUCCESS) {
      if (arguments.raw_json().get(event.arguments) != simdjson::SUCCESS) return false;
    }
  }
  if (phase != "X") return true;
  if (!event.SetTimes(start, duration)) return ++untimed, true;
  events.push_back(event);
  return true;
}

}  // namespace

bool RawEvent::SetTimes(std::string_view start_text, std::string_view duration_text) {
  const std::optional<int64_t> start_time = MicrosecondsAsNanoseconds(start_text);
  start = start_time.value_or(0);
  duration = MicrosecondsAsNanoseconds(duration_text).value_or(-1);
  // The profiler writes zeros for both when it has lost them.
  return start_time && duration >= 0 && duration <= kLongestEventNanoseconds && (start != 0 || duration != 0);
}

struct EventParser::Simdjson {
  json::parser parser;
};

EventParser::EventParser() : simdjson_(std::make_unique<Simdjson>()) {}
EventParser::~EventParser() = default;

template <typename Read>
bool EventParser::Parse(std::string_view text, Read read) {
  events_.clear();
  untimed_ = 0;
  json::document document;
  if (simdjson_->parser.iterate(text, text.size() + kPadding).get(document) == simdjson::SUCCESS && read(document) &&
      document.current_location().error() == simdjson::OUT_OF_BOUNDS) {
    return true;
  }
  events_.clear();
  untimed_ = 0;
  return false;
}

bool EventParser::ParseArray(std::string_view text) {
  events_.clear();
  untimed_ = 0;
  if (ReadUsualLayout(text, events_, untimed_)) return true;
  return Parse(text, [&](json::document& document) {
    json::array array;
    if (document.get(array) != simdjson::SUCCESS) return false;
    for (auto element : array) {
      json::object object;
      if (element.get(object) != simdjson::SUCCESS || !ReadEvent(object, true, events_, untimed_)) return false;
    }
    return true;
  });
}

bool EventParser::ParseObject(std::string_view text) {
  return Parse(text, [&](json::document& document) {
    json::object object;
    return document.get(object) == simdjson::SUCCESS && ReadEvent(object, false, events_, untimed_);
  });
}

}  // namespace paceline
