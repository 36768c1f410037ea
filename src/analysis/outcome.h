#pragma once

#include "model/outcome.h"
#include "model/run.h"

namespace paceline {

// Works out how the run ended. It removes the failures that training outlived or that follow from the first, so that
// no check takes one of them for a cause.
Outcome ExtractOutcome(Run& run);

}  // namespace paceline
