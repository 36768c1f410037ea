#pragma once

#include <string>
#include <vector>

#include "ingest/job.h"

// Joins the files that each process or host of a job writes for itself. What had to be told apart goes into
// `decisions`.

namespace paceline {

// Of several copies of one recording, the longest is kept.
Jobs JoinRecordings(Jobs recordings);
Jobs JoinWatches(Jobs watches);
// An exact copy of a trace is left out.
Jobs JoinTraces(Jobs traces, std::vector<std::string>& decisions);
Jobs JoinDumps(Jobs dumps, std::vector<std::string>& decisions);

}  // namespace paceline
