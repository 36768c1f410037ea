#pragma once

#include "tune/options.h"
#include "tune/result.h"

namespace paceline {

// Tunes the job together with the other hosts that it turns out to have. `home` is a new folder, for the trials.
TuneResult Tune(const TuneOptions& options, const std::filesystem::path& home);

}  // namespace paceline
