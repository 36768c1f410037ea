#pragma once

#include <vector>

#include "model/run.h"

namespace paceline {

// Adds what no recording can say of itself: that another attempt followed it, and that its process is still alive.
void MarkRecordedLives(std::vector<Run>& runs);

}  // namespace paceline
