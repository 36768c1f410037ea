#pragma once

#include "model/report.h"
#include "report/page.h"

namespace paceline {

// What a probe found on each host, and what to set there.
void WriteHosts(const Report& report, Page& page);
void WriteExports(const Report& report, Page& page);
// Where each rank of a hung or broken job stands.
void WritePlaces(const Report& report, Page& page);

}  // namespace paceline
