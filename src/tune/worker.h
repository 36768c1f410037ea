#pragma once

#include <memory>

#include "launch/gathering.h"
#include "tune/local_trial.h"
#include "tune/result.h"

namespace paceline {

// Takes the coordinator's orders until it sends the result, beginning with the baseline that is under way.
TuneResult Follow(const TuneOptions& options, const Invitation& invitation, std::unique_ptr<LocalTrial> trial,
                  Deadline end_of_budget);

}  // namespace paceline
