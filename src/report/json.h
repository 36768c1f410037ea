#pragma once

#include <span>
#include <string>

#include "model/report.h"
#include "report/page.h"

namespace paceline {

std::string RenderJson(const Report& report, const Filter& filter = {});
std::string RenderJson(std::span<const Explanation> explanations);

// An object, whose counts and switches are JSON's own.
std::string RenderJson(const TunedSettings& settings);

}  // namespace paceline
