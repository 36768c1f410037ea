#pragma once

#include "checks/check.h"

namespace paceline {

// The part of stuck-rank that judges what the watchdog of `paceline run` saw.
void CheckWatchedRanks(const Study& study, Findings& out);

}  // namespace paceline
