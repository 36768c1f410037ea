#pragma once

#include "model/run.h"

namespace paceline {

// Where jobs were appended to one log, removes the endings of all but the last. Of the hints that a job begins, it
// keeps the one where it cut, and one that no ending follows.
void DropEarlierJobs(Run& run);

// Whether a job that shows no ending of its own begins below `end`. Call it after DropEarlierJobs.
bool OpensAgainAfter(const Run& run, const Source& end);

}  // namespace paceline
