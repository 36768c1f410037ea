#pragma once

#include <vector>

#include "model/fact.h"
#include "model/pictures.h"
#include "report/html_page.h"

// Each draws a section, or nothing if it has no figures. Shapes stretch with the page, and text keeps its size.

namespace paceline {

void DrawBreakdowns(const Pictures& pictures, HtmlPage& page);
void DrawHistories(const Pictures& pictures, HtmlPage& page);
void DrawScaling(const Pictures& pictures, HtmlPage& page);
void DrawWaterfall(const Waterfall& waterfall, HtmlPage& page);
void DrawTimeline(const StepTimeline& timeline, HtmlPage& page);
void DrawLinks(const std::vector<Link>& links, HtmlPage& page);

}  // namespace paceline
