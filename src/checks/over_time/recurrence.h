#pragma once

#include <string>
#include <string_view>

#include "checks/check.h"

namespace paceline {

// `Rank 0 stops for 2.0 s every 10th step to save: 60% of the run.`, with its figures and its worst step.
FindingBuilder AddRecurrence(const RunAnalysis& run, const Recurrence& recurrence, bool decides,
                             std::string_view purpose, Findings& out);

// Null unless the episodes come more than once, and take this share of a run that is more than a few steps.
const Recurrence* FindRegular(const RunAnalysis& run, EpisodeKind kind, double least_share);

// `Rank 1`, `Ranks 1, 3` or `The job`, with the verb's ending to match: `stops`.
std::string Subject(const std::vector<int>& ranks, std::string_view verb);

}  // namespace paceline
