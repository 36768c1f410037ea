#include "importers/people/table_epochs.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "importers/job/option_names.h"

namespace paceline {
namespace {

// Rows of two sizes are two runs, whose `epoch` is how many they took.
bool HaveOneSize(const std::vector<Column>& columns, const TableRow& a, const TableRow& b) {
  for (size_t i = 0; i < std::min({columns.size(), a.cells.size(), b.cells.size()}); ++i) {
    const bool is_size =
        columns[i].says_count && (columns[i].measure == Measure::kWorldSize || columns[i].measure == Measure::kHosts);
    if (is_size && a.cells[i] != b.cells[i]) return false;
  }
  return true;
}

// Of several times, that of training is the best, and a total may run through all epochs.
int RankAsEpochTime(const Column& column) {
  const std::string name = Lower(column.name);
  if (column.kind != Column::kTime || column.measure == Measure::kStepSeconds ||
      ContainsAny(name, {"test", "valid", "infer", "start", "date"}))
    return 0;
  if (ContainsAny(name, {"total", "cum", "wall", "elapsed"})) return 1;
  return Contains(name, "train") ? 4 : column.measure ? 3 : 2;
}

// One run's rows. A time that grows with the epochs is a clock, which ingest/printed_times.cc sees.
void EmitEpochRow(const std::vector<Column>& columns, const TableRow& row, double epoch) {
  constexpr double kEarliestUnixTime = 1e9;
  const Column& best = *std::ranges::max_element(columns, {}, RankAsEpochTime);
  const bool counts_steps = std::ranges::count(columns, Column::kStepIndex, &Column::kind) > 0;
  Progress progress{.series = "epochs", .figures = {.epoch = epoch}};
  ProgressFigures& figures = progress.figures;
  int rank = -1;
  for (size_t i = 0; i < std::min(columns.size(), row.cells.size()); ++i) {
    const Column& column = columns[i];
    if (column.kind == Column::kRankIndex) rank = ParseInt(row.cells[i]).value_or(-1);
    const std::optional<Quantity> timing = ReadTiming(column, row.cells[i]);
    if (!timing || column.kind == Column::kPhaseTime || column.per_rank || timing->value > kEarliestUnixTime) continue;
    if (timing->measure == Measure::kStepSeconds) figures.seconds[Phase::kStep] = timing->value;
    if (timing->measure == Measure::kSamplesPerSecond && !Contains(Lower(column.name), "tok"))
      figures.samples_per_second = timing->value;
    // Beside a count of steps, a plain `time` may be of either.
    if (&column == &best && RankAsEpochTime(best) > 0 && (!counts_steps || best.measure))
      figures.epoch_seconds = timing->value;
  }
  (*row.line).ForRank(rank).Emit(progress);
}

}  // namespace

std::optional<size_t> FindEpochIndex(const Table& table, std::vector<Column>& columns) {
  const auto named = std::ranges::find_if(columns, [](const Column& column) {
    return IsOneOf(NormalOptionName(column.name), {"epoch", "epoch_num", "epoch_idx", "#epoch"});
  });
  if (named == columns.end()) return std::nullopt;
  const auto index = static_cast<size_t>(named - columns.begin());
  const bool has_other_time = std::ranges::count_if(columns, [](const Column& column) {
                                return column.IsTiming() && column.kind != Column::kPhaseTime;
                              }) > 1;
  size_t rises = 0;
  size_t others = 0;
  std::optional<double> last;
  for (auto row = table.rows.begin() + 1; row != table.rows.end(); ++row) {
    const std::optional<double> epoch =
        index < row->cells.size() ? ParseNumber(Before(row->cells[index], "/")) : std::nullopt;
    if (epoch && last && epoch > last && HaveOneSize(columns, *row, *(row - 1)) &&
        *epoch - *last <= (has_other_time ? HUGE_VAL : 1)) {
      ++rises;
    } else if (last && epoch != last) {
      ++others;
    }
    last = epoch;
  }
  const bool counts = rises > others;
  // Beside another time, whole numbers count epochs.
  const bool is_count =
      has_other_time && std::all_of(table.rows.begin() + 1, table.rows.end(), [&](const TableRow& row) {
        return index < row.cells.size() && ParseInt(row.cells[index]);
      });
  if (counts || is_count) *named = {.kind = Column::kIgnored};
  return counts ? std::optional(index) : std::nullopt;
}

void EmitEpochs(Table table, const std::vector<Column>& columns, size_t index) {
  const auto epoch_in = [&](const TableRow& row) {
    return index < row.cells.size() ? LeadingNumber(row.cells[index]) : std::nullopt;
  };
  const auto epoch_of = [&](size_t row) { return epoch_in(table.rows[row]); };
  // Processes that append to one file mix their rows.
  const auto is_earlier = [&](const TableRow& row) { return epoch_in(row) && epoch_in(row) < epoch_of(1); };
  if (std::any_of(table.rows.begin() + 1, table.rows.end(), is_earlier))
    std::ranges::stable_sort(table.rows.begin() + 1, table.rows.end(), {}, epoch_in);
  const bool has_ranks = std::ranges::count(columns, Column::kRankIndex, &Column::kind) > 0;
  const auto begins_run = [&](size_t row) {
    return row == 1 ||
           (!has_ranks && epoch_of(row) && epoch_of(row) <= epoch_of(1) && epoch_of(row) < epoch_of(row - 1));
  };
  bool has_many = false;
  for (size_t row = 2; row < table.rows.size(); ++row) has_many |= begins_run(row);
  for (size_t row = 1; row < table.rows.size(); ++row) {
    const Line line = *table.rows[row].line;
    const std::vector<std::string>& cells = table.rows[row].cells;
    if (has_many && begins_run(row)) line.Emit(RunLabel{"row", true, (*table.rows[0].line).origin.line});
    for (size_t i = 0; begins_run(row) && i < std::min(columns.size(), cells.size()); ++i) {
      const Column& column = columns[i];
      if (column.kind == Column::kCount && column.measure &&
          (column.measure != Measure::kWorldSize || column.says_count))
        line.Emit(*column.measure, ParseInt(cells[i]), Basis::kStated);
      if (has_many && column.kind == Column::kText && !cells[i].empty() && !ParseNumber(cells[i]))
        EmitTextCell(line, column, cells[i]);
    }
    if (const std::optional<double> epoch = epoch_of(row)) EmitEpochRow(columns, table.rows[row], *epoch);
  }
  if (has_many) (*table.rows.back().line).Emit(RunLabel{});
}

}  // namespace paceline
