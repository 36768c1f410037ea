#pragma once

#include "ingest/job.h"

// Merges parts into the runs that they are about, their owners. Each function returns the parts that found none.

namespace paceline {

// A watchdog's snapshot goes to the recorded run with its job or launch id.
Jobs GiveOutWatches(Jobs watches, Jobs& runs);
// A job's traces, dumps or snapshots go to the run in their folder, or to the one run that could have written them.
Jobs GiveOutCaptures(Jobs captures, Jobs& runs);
// A command goes to the runs that it could have started.
Jobs GiveOutCommands(Jobs commands, Jobs& runs);
// A table's row goes to the log whose time it repeats.
Jobs GiveOutRows(Jobs rows, Jobs& runs);
// Settings go to the runs that have their versions.
Jobs GiveOutSettings(Jobs settings, Jobs& runs);

}  // namespace paceline
