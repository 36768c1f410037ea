#pragma once

#include "model/run.h"

namespace paceline {

// Derives a run's size and speed from its facts, and gives each fact of a known process that process's rank.
void Derive(Run& run);
// Adds all that `part` observed, and derives the result.
void Merge(Run& run, const Run& part);

}  // namespace paceline
