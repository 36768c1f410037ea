#pragma once

#include <string>
#include <string_view>

#include "model/chart_data.h"
#include "model/report.h"
#include "report/page.h"

namespace paceline {

constexpr std::string_view kHtmlStart = "<!doctype html";

// One file with no script, whose policy forbids it to fetch anything.
std::string RenderHtml(const Report& report, ChartData charts, const Filter& filter = {});

}  // namespace paceline
