#include "report/terminal.h"

#include "report/sections.h"
#include "report/terminal_page.h"

namespace paceline {

std::string RenderTerminal(const Report& report, bool colour, const Filter& filter) {
  TerminalPage page(colour, filter);
  page.Paragraph(report.headline, 0, report.verdict == Verdict::kHealthy ? Style::kGreen : Style::kBold);
  WriteFindings(report, page);
  WriteDetails(report, page);
  return page.text();
}

}  // namespace paceline
