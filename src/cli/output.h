#pragma once

#include <cstdio>
#include <string_view>

#include "analysis/study.h"
#include "cli/commands.h"
#include "report/page.h"

namespace paceline {

// Only on a terminal, and not under NO_COLOR.
bool UsesColour(std::FILE* stream);
// For a report that may have come from another host. It keeps the line breaks.
std::string PrintableLines(std::string_view text);
// Throws Error if standard output does not take it.
void Print(std::string_view text);

// Throws Error for a value of --fail-on that could never match, or a page that could not be written.
void CheckOptions(const ReportOptions& options);
// Hands the report to `print` in the form that was asked for, and then writes its page. Returns the exit status.
int Deliver(const Study& study, Report report, const ReportOptions& options, bool colour = UsesColour(stdout),
            const std::function<void(std::string_view)>& print = Print);

}  // namespace paceline
