#pragma once

#include <string_view>

// Finds where events begin and end in text that may be cut anywhere, or invalid.

namespace paceline {

constexpr int kDeepestNesting = 64;

// A joint is `}, {"` with any space in it. It cannot be inside a valid string, so it is nearly always between two
// events. These give the place of its comma, or npos.
size_t FirstJoint(std::string_view text);
size_t LastJoint(std::string_view text);

struct EventBounds {
  enum State { kWhole, kBroken, kUnfinished, kTooDeep } state;
  size_t size = 0;
};

// The exact way, for the event at the front of the text. It gives up at the first joint that cannot be a part of it.
EventBounds MeasureEvent(std::string_view text);

}  // namespace paceline
