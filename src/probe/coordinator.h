#pragma once

#include <string>

#include "probe/options.h"

namespace paceline {

// Takes this host's part in a probe, and returns the probe's file: the same on all hosts that joined.
std::string RunProbe(const ProbeOptions& options);

}  // namespace paceline
