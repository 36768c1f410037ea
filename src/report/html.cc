#include "report/html.h"

#include <fmt/core.h>

#include "page_style.h"
#include "report/charts.h"
#include "report/html_page.h"
#include "report/sections.h"
#include "report/words.h"

namespace paceline {

std::string RenderHtml(const Report& report, ChartData charts, const Filter& filter) {
  HtmlPage page(filter);
  const auto shorten = [&](std::string& name) { name = ShortName(report, name, page); };
  shorten(charts.run);
  for (Curve& curve : charts.histories) shorten(curve.label);
  if (charts.waterfall) {
    shorten(charts.waterfall->baseline);
    shorten(charts.waterfall->other);
  }
  const std::string headline = page.Escape(report.headline);
  WriteFindings(report, page);
  DrawSpans(charts, page);
  DrawBreakdowns(charts, page);
  DrawHistories(charts, page);
  DrawMemory(charts, page);
  DrawScaling(charts, page);
  if (charts.waterfall) DrawWaterfall(*charts.waterfall, page);
  if (charts.timeline) DrawTimeline(*charts.timeline, page);
  DrawLinks(report.links, page);
  WriteDetails(report, page);
  page.Footer();
  return fmt::format(R"({0}>
<html lang=en>
<meta charset=utf-8>
<meta name=viewport content="width=device-width, initial-scale=1">
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel=icon href="data:,">
<title>Paceline: {1}</title>
<style>{2}</style>
<main>
<header><div class=brand>Paceline <span class="badge {3}">{3}</span></div><h1>{1}</h1></header>
{4}</main>
</html>
)",
                     kHtmlStart, headline, kPageStyle, report.IsForecast() ? "prediction" : NameOf(report.verdict),
                     page.text());
}

}  // namespace paceline
