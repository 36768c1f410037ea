#pragma once

#include <vector>

#include "analysis/hang/hang.h"

namespace paceline {

// One for each kind of source that gives the states of the run's ranks, the best informed first.
std::vector<Snapshot> SnapshotsOf(const Run& run);

}  // namespace paceline
