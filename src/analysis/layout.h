#pragma once

#include "model/layout.h"
#include "model/run.h"

namespace paceline {

Parallelism LayoutOf(const Run& run);

}  // namespace paceline
