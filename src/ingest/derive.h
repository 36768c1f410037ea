#pragma once

#include "model/run.h"

namespace paceline {

// Derives a run's size and speed from its facts, and gives each fact of a known process that process's rank.
void Derive(Run& run);

}  // namespace paceline
