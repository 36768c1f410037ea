#pragma once

#include "model/layout.h"
#include "model/run.h"

namespace paceline {

// How the run is split over its ranks, by the facts of model/layout_facts.h. The sizes are given only if they account
// for every rank and nothing contradicts them.
Parallelism LayoutOf(const Run& run);

}  // namespace paceline
