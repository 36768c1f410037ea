#pragma once

#include "model/layout.h"
#include "model/run.h"

namespace paceline {

// How the run is split over its ranks, by the facts of model/layout_facts.h. The sizes are given only if they account
// for every rank and nothing contradicts them.
Parallelism LayoutOf(const Run& run);

// Ingest takes the global batch to be one rank's times all ranks. Under model parallelism several ranks share a batch,
// so this corrects it and the rate that follows from it, or drops them if the layout does not give them.
void CountSharedBatchesOnce(const Parallelism& parallelism, Run& run);

}  // namespace paceline
