#pragma once

#include <string>

#include "model/report.h"
#include "report/page.h"

namespace paceline {

// CommonMark, with GitHub's tables.
std::string RenderMarkdown(const Report& report, const Filter& filter = {});

}  // namespace paceline
