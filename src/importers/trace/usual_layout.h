#pragma once

#include <string_view>
#include <vector>

#include "importers/trace/event_parser.h"

namespace paceline {

// A short cut for an array of events as the profiler writes them: its keys in its order, in ASCII, with no escapes and
// nothing nested in the arguments but lists. Returns false at anything else, whether that is valid JSON or not.
// Of the arguments it checks only that quotes and brackets pair up. The text needs EventParser's padding.
bool ReadUsualLayout(std::string_view array, std::vector<RawEvent>& events, int64_t& untimed);

}  // namespace paceline
