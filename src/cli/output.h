#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>

#include "cli/commands.h"
#include "model/report.h"

namespace paceline {

// Only on a terminal, and not under NO_COLOR.
bool UsesColour(std::FILE* stream);
// Throws Error if standard output does not take it.
void Print(std::string_view text);

// Throws Error if the file cannot be written, or holds something that does not begin with `start`.
void CheckReplaceable(const std::filesystem::path& file, std::string_view start, std::string_view kind);
// Whole or not at all, also when several hosts write it at once.
void WriteFile(const std::filesystem::path& file, std::string_view text);

// Throws Error for a value of --fail-on that could never match.
void CheckOptions(const ReportOptions& options);
// Prints the report and returns the exit status.
int Deliver(const Report& report, const ReportOptions& options);

}  // namespace paceline
