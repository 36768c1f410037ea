#pragma once

#include <string>
#include <vector>

#include "model/live_status.h"
#include "model/report.h"
#include "report/page.h"

namespace paceline {

// Lines of at most 80 columns, with no escape codes.
struct ViewBlock {
  std::string text;
  Style style = Style::kPlain;
};

// The screen of `paceline top`, for one of the report's runs. What matters most comes first, as a window may be low.
std::vector<ViewBlock> RenderLiveView(const Report& report, const RunSummary& run, const LiveStatus& status);
// The same in one line, for a pipe.
std::string RenderLiveLine(const Report& report, const RunSummary& run, const LiveStatus& status);

}  // namespace paceline
