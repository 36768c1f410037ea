#pragma once

#include <string>
#include <vector>

#include "analysis/study.h"
#include "model/report.h"
#include "report/page.h"

namespace paceline {

// Masks the values that the report holds apart from any text, and returns the filter to render it with.
Filter Redact(const Study& study, Report& report);

// For errors and notes on standard error, which may name this machine and repeat these words of a command line.
Filter MessageRedactor(const std::vector<std::string>& arguments, const std::vector<std::string>& hosts = {});

}  // namespace paceline
