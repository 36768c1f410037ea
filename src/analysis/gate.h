#pragma once

#include <vector>

#include "analysis/run_analysis.h"
#include "model/gate.h"

namespace paceline {

// One side of `compare`: its main run first, and then any repeats of it.
using Side = std::vector<const RunAnalysis*>;

// Holds the whole of B against the whole of A. docs/ci.md gives the method.
Gate Judge(const Side& baseline, const Side& other, double threshold);

bool IsRepeat(const RunAnalysis& run, const RunAnalysis& of);

}  // namespace paceline
