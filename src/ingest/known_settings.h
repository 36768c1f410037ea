#pragma once

#include <string>
#include <string_view>

namespace paceline {

// Whether the importers know this variable or option, and the value has the form that it takes. Such a value is one of
// a library's own choices, so it gives nothing away.
bool IsKnownSetting(std::string_view name, std::string_view value);

// The words of those forms, and of the messages that the importers know.
std::string WordsOfImporters();

}  // namespace paceline
