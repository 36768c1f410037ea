#pragma once

#include "model/report.h"
#include "report/page.h"

// A report's words and tables, the same on every kind of page. The headline comes before them.

namespace paceline {

// A run's name, without the folder that all runs share. One that the page will hide must reach it whole.
std::string ShortName(const Report& report, const std::string& name, const Page& page);

// The step, its data, forward, backward, communication, optimizer and rest, in milliseconds.
void AddPhaseCells(const PhaseSeconds& seconds, std::vector<std::string>& row);

void WriteFindings(const Report& report, Page& page);
void WriteDetails(const Report& report, Page& page);

}  // namespace paceline
