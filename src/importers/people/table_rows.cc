#include "importers/people/table_rows.h"

#include <algorithm>
#include <map>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/option_names.h"
#include "importers/people/run_description.h"
#include "importers/people/table_epochs.h"

namespace paceline {
namespace {

constexpr size_t kLongestColumnNameWords = 7;
constexpr double kLowestModelNumber = 1050;
constexpr double kLongestPlainStepSeconds = 10;  // A column called only `time` is of a step below this, else of a job.

// Without emphasis, approximation or a remark; with a decimal comma made a point.
std::string Figure(std::string_view cell) {
  std::string figure(Trim(Before(Before(Before(cell, "("), "±"), "+/-"), " *~`_"));
  const size_t comma = figure.find(',');
  const size_t digits = std::min(figure.find_first_not_of("0123456789", comma + 1), figure.size()) - comma - 1;
  if (comma != std::string::npos && digits > 0 && (digits != 3 || comma > 3 || figure.starts_with("0,")))
    figure[comma] = '.';
  return figure;
}

// A spreadsheet may take 0:36:00 for a time of day, and save it as `12:36:00 AM`.
std::optional<double> ReadAsTimeOfDay(std::string_view figure) {
  static const Pattern time_of_day(R"(^(\d\d?):(\d\d):(\d\d) ?([AP])M$)");
  const std::optional<Match> parts = time_of_day.Find(figure);
  if (!parts) return std::nullopt;
  return (parts->Int(1) % 12 + ((*parts)[4] == "P" ? 12 : 0)) * 3600 + parts->Int(2) * 60 + parts->Int(3);
}

std::vector<Column> ColumnsOf(const std::vector<std::string>& header) {
  std::vector<Column> columns;
  columns.reserve(header.size());
  for (const std::string& name : header) columns.push_back(ClassifyColumn(name));
  return columns;
}

// `| | 1 GPU | 2 GPUs |` or `GPUs  1  2  4`: the runs are across the top.
bool IsSideways(const std::vector<std::string>& header) {
  const bool counts = ClassifyColumn(header[0]).kind == Column::kCount;
  return header.size() > 2 && std::all_of(header.begin() + 1, header.end(), [&](const std::string& cell) {
           return counts ? ParseInt(cell).has_value() : cell.size() < 30 && !ReadScale(cell).empty();
         });
}

Table Transposed(const Table& table) {
  Table turned{table.title, std::vector<TableRow>(table.rows[0].cells.size()), table.separator};
  for (const TableRow& row : table.rows) {
    for (size_t i = 0; i < turned.rows.size(); ++i) {
      turned.rows[i].cells.push_back(i < row.cells.size() ? row.cells[i] : "");
      if (turned.rows[i].line.empty() || ClassifyColumn(row.cells[0]).IsTiming()) turned.rows[i].line = row.line;
    }
  }
  return turned;
}

// Decides what a column called only `time` measures.
void ResolveTimeColumns(const Table& table, std::vector<Column>& columns) {
  const Column titled = ClassifyColumn(table.title + " time");
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].kind != Column::kTime || columns[i].measure) continue;
    const bool all_short = std::all_of(table.rows.begin() + 1, table.rows.end(), [&](const TableRow& row) {
      return i >= row.cells.size() ||
             ParseSeconds(Figure(row.cells[i]), columns[i].unit_seconds) < kLongestPlainStepSeconds;
    });
    const bool title_says =
        titled.kind == Column::kTime && titled.measure && !Contains(Lower(table.title), "batch size");
    columns[i].measure = title_says ? *titled.measure : all_short ? Measure::kStepSeconds : Measure::kEpochSeconds;
  }
}

// `GPUs` counts them. Beside it, `GPU` or `GPU power` does not, and nor does a lone `GPU` of 3090.
void ResolveSizeColumns(const Table& table, std::vector<Column>& columns) {
  const auto is_size = [](const Column& column) { return column.measure == Measure::kWorldSize; };
  bool has_size =
      std::ranges::any_of(columns, [&](const Column& column) { return is_size(column) && column.says_count; });
  for (size_t i = 0; i < std::min(columns.size(), table.rows[1].cells.size()); ++i) {
    const std::optional<double> first = ParseNumber(table.rows[1].cells[i]);
    if (!is_size(columns[i]) || columns[i].says_count || !first) continue;
    if (has_size || first >= kLowestModelNumber) columns[i] = {columns[i].name};
    has_size |= is_size(columns[i]);
  }
}

std::vector<std::vector<std::string*>> FiguresOf(Table& table, const std::vector<Column>& columns) {
  std::vector<std::vector<std::string*>> figures(columns.size());
  for (auto row = table.rows.begin() + 1; row != table.rows.end(); ++row) {
    for (size_t i = 0; i < std::min(columns.size(), row->cells.size()); ++i) {
      // Other text, such as a version, says nothing about the marks.
      if (columns[i].kind != Column::kText || ReadTiming(columns[i], row->cells[i]))
        figures[i].push_back(&row->cells[i]);
    }
  }
  return figures;
}

// From whichever cells give it; 1 if none does.
double RanksOf(const std::vector<Column>& columns, const TableRow& row) {
  std::map<Measure, double> counts;
  for (size_t i = 0; i < std::min(columns.size(), row.cells.size()); ++i) {
    const std::optional<double> count = ParseCount(Figure(row.cells[i]));
    if (columns[i].kind == Column::kCount && columns[i].measure && count) counts[*columns[i].measure] = *count;
    for (const Quantity& scale : ReadScale(row.cells[i])) counts.emplace(scale.measure, scale.value);
  }
  if (counts.contains(Measure::kWorldSize)) return counts[Measure::kWorldSize];
  return std::max(1.0, counts[Measure::kHosts]) * std::max(1.0, counts[Measure::kRanksPerHost]);
}

void EmitProgressRow(const std::vector<Column>& columns, const TableRow& row) {
  Progress progress{.series = "table", .counts_whole_run = true};
  int rank = -1;
  for (size_t i = 0; i < std::min(columns.size(), row.cells.size()); ++i) {
    const Column& column = columns[i];
    if (column.kind == Column::kRankIndex) rank = ParseInt(Trim(row.cells[i], "rankGPUgpu ")).value_or(-1);
    if (column.kind == Column::kStepIndex) progress.figures.step = ParseNumber(row.cells[i]);
    const std::optional<Quantity> timing = ReadTiming(column, row.cells[i]);
    if (!timing) continue;
    (timing->measure == Measure::kSamplesPerSecond ? progress.figures.samples_per_second
                                                   : progress.figures.seconds[column.phase]) = timing->value;
  }
  (*row.line).ForRank(rank).Emit(progress);
}

void EmitRunRow(const Table& table, const std::vector<Column>& columns, const TableRow& row) {
  const Line line = *row.line;
  const bool times_steps = std::ranges::any_of(columns, [](const Column& column) {
    return column.kind == Column::kStepRate || column.measure == Measure::kStepSeconds;
  });
  const bool is_named = columns[0].kind == Column::kText && !row.cells[0].empty() && !ParseNumber(row.cells[0]);
  line.Emit(RunLabel{is_named ? row.cells[0] : "row", true, (*table.rows[0].line).origin.line});
  for (size_t i = 0; i < std::min(columns.size(), row.cells.size()); ++i) {
    const Column& column = columns[i];
    const std::string& cell = row.cells[i];
    if (column.kind == Column::kIgnored || cell.empty()) continue;
    const std::optional<double> count = column.kind == Column::kCount ? ParseCount(Figure(cell)) : std::nullopt;
    if (std::optional<Quantity> timing = ReadTiming(column, cell); timing && column.kind == Column::kPhaseTime) {
      Progress progress{.series = "table"};
      progress.figures.seconds[column.phase] = timing->value;
      if (times_steps) line.Emit(progress, Basis::kStated);
      if (!times_steps && column.phase == Phase::kData)
        line.Emit(Measure::kEpochDataSeconds, timing->value, Basis::kStated);
    } else if (timing) {
      if (column.per_rank) timing->value *= RanksOf(columns, row);
      line.Emit(*timing, Basis::kStated);
    } else if (count && column.measure) {
      line.Emit(*column.measure, count, Basis::kStated);
      if (Contains(Lower(column.name), "gpu")) line.Emit(EventKind::kUsesGpu, Basis::kStated);
    } else if (!column.IsTiming()) {
      EmitTextCell(line, column, cell);
    }
  }
  line.Emit(RunLabel{});
}

}  // namespace

std::optional<Quantity> ReadTiming(const Column& column, std::string_view cell) {
  const std::string figure = Figure(cell);
  const bool may_be_speed = ContainsAny(figure, {"/", " per "}) && IsDigit(figure[0]) && !Contains(figure, "%");
  if (const std::optional<Quantity> speed = may_be_speed ? ReadSpeed(figure) : std::nullopt) return speed;
  if (!column.IsTiming()) return std::nullopt;
  if (column.kind == Column::kStepRate || column.kind == Column::kSampleRate) {
    const std::optional<double> rate = ParseCount(figure);
    if (!(rate > 0)) return std::nullopt;
    return column.kind == Column::kStepRate ? Quantity{Measure::kStepSeconds, 1 / *rate}
                                            : Quantity{Measure::kSamplesPerSecond, *rate};
  }
  std::optional<double> seconds = ParseSeconds(figure, column.unit_seconds);
  if (!seconds && Contains(Lower(column.name), "epoch")) seconds = ReadAsTimeOfDay(figure);
  if (!(seconds > 0)) return std::nullopt;
  return Quantity{column.measure.value_or(Measure::kEpochSeconds), *seconds};
}

void EmitTextCell(const Line& line, const Column& column, const std::string& cell) {
  const std::string name = Lower(column.name);
  const bool is_version = !cell.empty() && IsDigit(cell[0]) && Contains(cell, ".");
  if (is_version && ContainsAny(name, {"torch", "version", "nccl", "cuda", "lightning"})) {
    EmitRunDescription(line, (name == "version" ? "torch" : std::string(Before(name, " "))) + " " + cell);
  } else if (!EmitVariable(line, column.name, cell, Basis::kStated) &&
             !EmitOption(line, column.name, cell, Basis::kStated)) {
    EmitRunDescription(line, cell);
    const bool names_host =
        column.measure == Measure::kHosts && IsLetter(cell[0]) && Words(cell).size() == 1 && ReadScale(cell).empty();
    if (names_host || (!column.name.empty() && column.kind == Column::kText))
      EmitAnyOption(line, column.name, cell, Basis::kStated);
  }
}

bool IsTimingHeader(const std::vector<std::string>& cells) {
  if (cells.size() < 2 ||
      std::ranges::any_of(cells, [](const auto& cell) { return Words(cell).size() > kLongestColumnNameWords; })) {
    return false;
  }
  if (cells.size() == 2 && cells[0].ends_with(':')) return false;  // A setting, as in `save_every: epoch`.
  if (IsSideways(cells)) return true;
  // Figures belong in rows, and a colon or equals sign before one marks a log line.
  const auto has_figure = [](const std::string& cell) {
    return ParseSeconds(cell) || Contains(cell, "=") ||
           (Contains(cell, ":") && cell.find_first_of("0123456789") != std::string::npos);
  };
  if (std::ranges::any_of(cells, has_figure)) return false;
  const std::vector<Column> columns = ColumnsOf(cells);
  return std::ranges::any_of(
      columns, [](const Column& column) { return column.IsTiming() || column.measure == Measure::kWorldSize; });
}

bool HasTiming(const std::vector<std::string>& header, const std::vector<std::string>& cells) {
  if (IsSideways(header)) {
    const Column column = ClassifyColumn(cells[0]);
    return cells.size() == header.size() && (ReadTiming(column, cells[1]) || column.kind == Column::kCount);
  }
  for (size_t i = 0; i < std::min(header.size(), cells.size()); ++i) {
    if (ReadTiming(ClassifyColumn(header[i]), cells[i])) return true;
  }
  return false;
}

void EmitTable(Table table) {
  if (IsSideways(table.rows[0].cells)) table = Transposed(table);
  std::vector<Column> columns = ColumnsOf(table.rows[0].cells);
  // Where rows are epochs and no other column is a time, `total` sums the losses.
  const auto is_total = [](const Column& column) { return Lower(column.name) == "total"; };
  if (Lower(columns[0].name) == "epoch" && std::ranges::any_of(columns, is_total) &&
      std::ranges::count_if(columns, &Column::IsTiming) == 2)
    return;
  if (const std::optional<size_t> index = FindEpochIndex(table, columns)) {
    ResolveMarks(FiguresOf(table, columns), table.separator);
    return EmitEpochs(std::move(table), columns, *index);
  }
  ResolveSizeColumns(table, columns);
  // GPUs counted from 0 are an index, not a count.
  if (columns[0].measure == Measure::kWorldSize && table.rows[1].cells[0] == "0")
    columns[0] = {.kind = Column::kRankIndex};
  const bool has_scale =
      std::ranges::any_of(columns, [](const Column& column) { return column.measure == Measure::kWorldSize; });
  const bool is_one_run =
      columns[0].kind == Column::kRankIndex || (columns[0].kind == Column::kStepIndex && !has_scale);
  for (size_t i = 1; i < columns.size(); ++i) {
    if (columns[i].kind == Column::kStepIndex &&
        !ParseInt(i < table.rows[1].cells.size() ? table.rows[1].cells[i] : "")) {
      columns[i] = ClassifyColumn("step time");
    }
  }
  ResolveMarks(FiguresOf(table, columns), table.separator);
  ResolveTimeColumns(table, columns);
  for (auto row = table.rows.begin() + 1; row != table.rows.end(); ++row) {
    is_one_run ? EmitProgressRow(columns, *row) : EmitRunRow(table, columns, *row);
  }
}

}  // namespace paceline
