#pragma once

#include <optional>
#include <vector>

#include "importers/people/table_rows.h"

// Tables with a row for each epoch, as training scripts save them.

namespace paceline {

// A column called `epoch` holds an epoch's time, unless it counts epochs. Then it is marked as ignored.
// Returns its place if it counts up.
std::optional<size_t> FindEpochIndex(const Table& table, std::vector<Column>& columns);

// Emits the progress of one run; where the epochs begin again, so does a run.
void EmitEpochs(Table table, const std::vector<Column>& columns, size_t index);

}  // namespace paceline
