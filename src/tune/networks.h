#pragma once

#include <string>
#include <vector>

#include "analysis/run_analysis.h"

namespace paceline {

// Those on which this host may reach another, as `10.0.0.0/24`, with the fastest card's first.
std::vector<std::string> OwnNetworks();

// Those of them that this host's ranks did not send on.
std::vector<std::string> UnusedNetworks(const RunAnalysis& run);

}  // namespace paceline
