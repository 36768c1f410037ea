#pragma once

#include <string>

#include "model/report.h"
#include "report/page.h"

namespace paceline {

std::string RenderTerminal(const Report& report, bool colour, const Filter& filter = {});

}  // namespace paceline
