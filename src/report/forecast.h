#pragma once

#include <string>

#include "model/forecast.h"
#include "report/page.h"

namespace paceline {

// The answer in a sentence.
std::string HeadlineOf(const Forecast& forecast);
void WriteForecast(const Forecast& forecast, Page& page);

}  // namespace paceline
