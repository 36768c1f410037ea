#pragma once

#include <optional>

#include "analysis/recorded.h"
#include "model/report.h"

// The offer of `paceline run --compress`, with what it would gain.

namespace paceline {

// By replay. Empty if it would gain little, or the job already has all that it gives.
std::optional<Advice> OfferCompression(const RunAnalysis& run, const ReplayedRun& replayed);

// By arithmetic. `compute_seconds` is the step with no exchange, where another run shows it.
Advice OfferCompression(const RunAnalysis& run, double gradient_bytes, double bits_per_second,
                        std::optional<double> compute_seconds);

// When too little is known for a figure.
Advice OfferCompression(const RunAnalysis& run);

}  // namespace paceline
