#pragma once

#include "ingest/segmenter.h"
#include "model/run.h"

namespace paceline {

// Groups the segments into runs and names them. `flags` holds what the user gave on the command line.
RunSet MakeRuns(Observations observations, const Facts& flags);
// Takes the main run of each side, with `baseline` first.
RunSet MakeRuns(Observations baseline, Observations other, const Facts& flags);

}  // namespace paceline
