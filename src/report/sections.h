#pragma once

#include "model/report.h"
#include "report/page.h"

// A report's words and tables, the same on every kind of page. The headline comes before them.

namespace paceline {

void WriteFindings(const Report& report, Page& page);
void WriteDetails(const Report& report, Page& page);

}  // namespace paceline
