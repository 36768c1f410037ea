#pragma once

#include <memory>

#include "ingest/step_intervals.h"

namespace paceline {

// From a loop's steps after warm-up, and those by its clock, if it has one. Null where the log shows no course of its
// own. The episodes' sources lack their file.
std::shared_ptr<History> LoggedHistory(const Series& series, IntervalSpan steps, IntervalSpan clocked);

// The count at each sample. Counters that start again with each epoch are added up.
std::vector<double> StepsDone(const Samples& samples);

}  // namespace paceline
