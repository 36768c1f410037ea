#pragma once

#include "model/run.h"

// Runs that were read from a person's words: what was understood, and the flags that correct it.

namespace paceline {

// Takes out the flags that list a value for each run, as `--gpus 1,2` does, and applies them. Throws Error if a list
// has another length.
Facts ApplyListedFlags(Facts flags, RunSet& set);

// Puts what was understood first among the decisions.
void NoteWhatWasUnderstood(RunSet& set);

}  // namespace paceline
