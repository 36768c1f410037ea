#pragma once

#include "analysis/study.h"
#include "model/report.h"

namespace paceline {

// Says, for each flag such as --link that could not be used, what else it needs.
void NoteUnusedFlags(const Study& study, Report& report);

}  // namespace paceline
