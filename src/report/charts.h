#pragma once

#include <vector>

#include "model/chart_data.h"
#include "model/fact.h"
#include "report/html_page.h"

// Each draws a section, or nothing if it has no figures. Shapes stretch with the page, and text keeps its size.

namespace paceline {

void DrawBreakdowns(const ChartData& charts, HtmlPage& page);
void DrawSpans(const ChartData& charts, HtmlPage& page);
void DrawMemory(const ChartData& charts, HtmlPage& page);
void DrawHistories(const ChartData& charts, HtmlPage& page);
void DrawScaling(const ChartData& charts, HtmlPage& page);
void DrawWaterfall(const Waterfall& waterfall, HtmlPage& page);
void DrawTimeline(const StepTimeline& timeline, HtmlPage& page);
void DrawLinks(const std::vector<Link>& links, HtmlPage& page);

}  // namespace paceline
