#pragma once

#include <string>
#include <vector>

#include "analysis/study.h"

namespace paceline {

// All that the facts call a host, for a report that is to hide them.
std::vector<std::string> HostNamesIn(const Study& study);

}  // namespace paceline
