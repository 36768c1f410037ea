#pragma once

#include <string>
#include <vector>

#include "importers/importer.h"
#include "importers/people/table_cells.h"
#include "importers/people/table_columns.h"

namespace paceline {

struct TableRow {
  KeptLine line;
  std::vector<std::string> cells;
};

// A table split into cells; its first row is the header.
struct Table {
  std::string title;
  std::vector<TableRow> rows;
  Separator separator = Separator::kBar;
};

// By the cell's own unit, or else by its column.
std::optional<Quantity> ReadTiming(const Column& column, std::string_view cell);
// Emits what a cell of words says about its run.
void EmitTextCell(const Line& line, const Column& column, const std::string& cell);

// Whether these cells can head a table of timings, either way round.
bool IsTimingHeader(const std::vector<std::string>& cells);
// Whether the row has a timing where the header says that there is one.
bool HasTiming(const std::vector<std::string>& header, const std::vector<std::string>& cells);

// Emits a run for each row; or, where the rows are ranks, steps or epochs, the progress of one run.
void EmitTable(Table table);

}  // namespace paceline
