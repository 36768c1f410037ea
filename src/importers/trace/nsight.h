#pragma once

#include <vector>

#include "importers/trace/sqlite_file.h"
#include "model/trace_events.h"

namespace paceline {

bool IsNsightExport(SqliteFile& file);

// One trace for each process that ran a kernel, in the order of their devices, with the names that torch's profiler
// would give. It keeps what precedes a cut. Throws Error past a limit.
std::vector<TraceEvents> ReadNsightExport(SqliteFile& file);

}  // namespace paceline
