#pragma once

#include <optional>
#include <string_view>

#include "analysis/split/traffic.h"

namespace paceline {

Purpose PurposeInSharding(std::string_view operation);

// Empty unless every rank's recording shows the collectives of each axis that the job is split along.
std::optional<SplitTraffic> FromRecordings(const RunAnalysis& run);

// The time that even the rank which waits least spends in collectives: in those between hosts, if the job has several.
// A pipeline's sends and receives are left out. Call it only where the traffic times the waits.
double LeastWaitSeconds(const RunAnalysis& run);

}  // namespace paceline
