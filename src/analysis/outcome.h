#pragma once

#include "model/outcome.h"
#include "model/run.h"

namespace paceline {

Outcome OutcomeOf(const Run& run);

}  // namespace paceline
