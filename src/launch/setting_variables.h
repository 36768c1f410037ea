#pragma once

#include "launch/child.h"
#include "model/tunables.h"

namespace paceline {

// What carries the settings into a job: the libraries' own variables, and one for the agent. Throws Error for an
// interface that this host does not have.
Variables VariablesFor(const TunedSettings& settings);

}  // namespace paceline
