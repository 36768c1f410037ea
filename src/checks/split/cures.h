#pragma once

#include <optional>
#include <string>

#include "analysis/study.h"

// What to change where the collectives of a sharded or split model are held up by the link between hosts.

namespace paceline {

constexpr int kAdvisedSocketThreads = 4;

bool IsCoveredByFix(const RunAnalysis& run);
// What a host would send in a step under `--fix` or `--compress`, if that is known.
std::optional<double> LinkBytesUnder(Method method, const RunAnalysis& run);

// With the step to expect, if the time that the link now costs is known.
std::string AdviseOnSharding(const RunAnalysis& run, std::optional<double> lost_seconds);

// For a tensor group or a pipeline that crosses hosts. Empty for other jobs.
std::string AdviseOnPlacement(const RunAnalysis& run);

// Empty unless NCCL leaves most of the link unused.
std::string AdviseOnSockets(const Study& study, const RunAnalysis& run, std::optional<double> bits_per_second);

}  // namespace paceline
