#pragma once

#include <string>

#include "model/run.h"
#include "model/trace_events.h"

namespace paceline {

// Reduces a trace, which must have events, to a segment: its Trace, and the facts that a log could also give.
Run SummarizeTrace(TraceEvents events, const std::string& file);

}  // namespace paceline
