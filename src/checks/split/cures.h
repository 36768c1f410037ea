#pragma once

#include <optional>
#include <string>

#include "analysis/study.h"

// What to change where the collectives of a sharded or split model are held up by the link between hosts.

namespace paceline {

// With the step to expect, if the time that the link now costs is known.
std::string AdviseOnSharding(const RunAnalysis& run, std::optional<double> lost_seconds);

// For a tensor group or a pipeline that crosses hosts. Empty for other jobs.
std::string AdviseOnPlacement(const RunAnalysis& run);

// Empty unless NCCL leaves most of the link unused.
std::string AdviseOnSockets(const Study& study, const RunAnalysis& run, std::optional<double> bits_per_second);

}  // namespace paceline
