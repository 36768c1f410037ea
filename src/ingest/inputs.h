#pragma once

#include <string>
#include <vector>

#include "ingest/segmenter.h"
#include "model/report.h"

namespace paceline {

// Reads files, folders and `-`, and adds an entry for each file to `inputs`. An unreadable file is noted there and
// the rest go on. Throws Error if nothing was usable.
Observations ReadInputs(const std::vector<std::string>& paths, std::vector<InputSummary>& inputs);

// Adds text that is in memory, as if it were the file `name`.
InputSummary ReadText(const std::string& text, const std::string& name, Observations& observations);

}  // namespace paceline
