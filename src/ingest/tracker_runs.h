#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "model/run.h"

namespace paceline {

// Whether a file beside a wandb run holds nothing about the job: wandb's own logs, and its copies of code and media.
bool IsWandbsOwn(std::string_view path);

// Whether they are all of one run's folder, which the report need not explain.
bool IsOneWandbRun(const std::vector<std::string>& files);

// Makes one segment of those from `first` on, which are of one run.
void MergeSegments(std::vector<Run>& segments, size_t first);

// Makes one segment of each wandb run's folder, and completes each tracker's run. `tracker_files` are those that were
// read as a tracker's. A `.wandb` file has two segments: its records, and then its console, if that said anything.
void MergeTrackerRuns(std::vector<Run>& segments, const std::set<std::string>& tracker_files);

}  // namespace paceline
