#pragma once

#include "checks/check.h"

namespace paceline {

// The part of slow-network that judges a probe's links, before any job has run on them.
void CheckProbedLinks(const Study& study, const Probe& probe, Findings& out);

}  // namespace paceline
