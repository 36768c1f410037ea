#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/report.h"

namespace paceline {

// Reads the start of each input's text again, without its archive, notebook or envelopes, until `visit` returns false.
// Standard input and pipes cannot be read twice, and are left out, as are traces, dumps and JSON documents.
void ForEachStartOfText(const std::vector<InputSummary>& inputs, const std::function<bool(const std::string&)>& visit);

}  // namespace paceline
