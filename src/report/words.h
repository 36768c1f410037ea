#pragma once

#include <string>
#include <string_view>

#include "model/report.h"

namespace paceline {

// The names that the JSON contract and the manual use.
std::string_view NameOf(Confidence confidence);
std::string_view NameOf(Verdict verdict);
std::string_view NameOf(FindingKind kind);
std::string_view NameOf(Ending ending);
std::string_view NameOf(Gauge gauge);
std::string_view NameOf(GateResult result);
// `the timestamps`
std::string_view Describe(Gauge gauge);
std::string_view HeadingOf(FindingKind kind);

}  // namespace paceline
