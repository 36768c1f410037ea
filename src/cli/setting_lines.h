#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "model/report.h"

namespace paceline {

// Reads the start of the inputs again for the commands and the lines that set a credential, with their continuations.
// Facts keep no credential and only the start of a long line, but an error may repeat any such value on its own.
// Standard input and pipes cannot be read twice, and are left out.
void ForEachSettingLine(const std::vector<InputSummary>& inputs, const std::function<void(std::string_view)>& visit);

}  // namespace paceline
