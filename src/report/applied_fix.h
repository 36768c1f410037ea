#pragma once

#include "model/exchange.h"
#include "report/page.h"

namespace paceline {

void WriteFix(const AppliedFix& fix, Page& page);

}  // namespace paceline
