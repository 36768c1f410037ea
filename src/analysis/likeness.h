#pragma once

#include <optional>
#include <string_view>

#include "model/run.h"

namespace paceline {

// Why two runs do different work, so that their speeds say nothing about each other: `they train different models`.
// Where the user has paired them, only what they state counts, and not their files' names or the look of their lines.
std::optional<std::string_view> WhyUnlike(const Run& a, const Run& b, bool paired_by_user);

}  // namespace paceline
