#pragma once

#include "model/report.h"
#include "report/page.h"

namespace paceline {

// The collectives of a job that shards or splits its model.
void WriteGroups(const RunSummary& run, Page& page);

}  // namespace paceline
