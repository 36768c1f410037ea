#pragma once

#include <string_view>

#include "model/run.h"

namespace paceline {

// Whether two paths are named as parts of one job: `node0.log` and `node1.log`, `job.out` and `job.err`.
bool NamedAsOneJob(std::string_view a, std::string_view b);
// Whether they are named as different runs: `run1.log` and `run2.log`, `before/` and `after/`.
bool NamedAsTwoRuns(std::string_view a, std::string_view b);
// The number of words and numbers that two paths share.
int NameAffinity(std::string_view a, std::string_view b);

// Adds what the file's name says, such as `4gpu` or `rank3`, where the content does not say it.
void ApplyFileName(Run& segment);

bool InOneFolder(std::string_view a, std::string_view b);

}  // namespace paceline
