#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "ingest/segmenter.h"
#include "model/report.h"

namespace paceline {

// Reads files, folders, archives and `-`, and adds an entry for each file to `inputs`. An unreadable file is noted
// there and the rest go on. Throws Error if nothing was usable.
Observations ReadInputs(const std::vector<std::string>& paths, std::vector<InputSummary>& inputs);

// The same for one stream of any format, as if it were the file `name`. It never throws Error.
Observations ReadBytes(std::unique_ptr<ByteSource> source, const std::string& name, std::vector<InputSummary>& inputs);

// Adds text that is in memory, as if it were the file `name`.
InputSummary ReadText(const std::string& text, const std::string& name, Observations& observations);

}  // namespace paceline
