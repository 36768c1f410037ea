// Finds tables of timings as people type them.

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "importers/people/table_cells.h"
#include "importers/people/table_rows.h"
#include "importers/registry.h"

namespace paceline {
namespace {

constexpr size_t kMaxRows = 5000;
constexpr size_t kLongestRowBytes = 400;
constexpr int kMostLinesOfCell = 4;

// One that opens with a bar and lacks the closing one.
bool IsHalfBarred(std::string_view text) { return Trim(text).starts_with('|') && !Trim(text).ends_with('|'); }

// Empty, or only a rule.
bool IsBlank(std::string_view text) { return Trim(text, " \t|+-=:;,").empty(); }

// Ranks that share a terminal tear each other's progress bars.
bool IsTornBar(std::string_view text) {
  return Contains(text, "█") || std::ranges::count(text, ']') > std::ranges::count(text, '[') ||
         (Contains(text, "%|") && Contains(text, "/s]"));
}

// Two lines of start-up text may well have as many words as each other.
bool IsSentence(const std::vector<std::string>& words) {
  constexpr ptrdiff_t kMostLabels = 4;
  return std::ranges::count_if(words, [](const std::string& word) { return std::ranges::none_of(word, IsDigit); }) >
         kMostLabels;
}

class TableImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"((?i)time|gpus?\b|epoch|/s\b|/sec|s/it|throughput|elapsed|duration|seconds|speed|forward)"};
  }
  bool IsFallback() const override { return true; }
  bool InBlock() const override { return !table_.rows.empty(); }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (InBlock()) {
      if (IsBlank(line.text) || ContinuesCell(line)) return kNotMine;
      if (AddRow(line)) return "table";
      Finish();
    }
    if (!triggered.empty()) Begin(line);
    return kNotMine;
  }

  void Finish() override {
    if (table_.rows.size() > 1) EmitTable(std::move(table_));
    table_ = {};
    lines_of_open_cell_ = 0;
  }

 private:
  // Log lines have figures all through them; a header has few.
  static bool MayBeHeader(std::string_view text) {
    for (size_t i = 1; i + 1 < text.size(); ++i) {
      if ((text[i] == '=' || ((text[i] == '.' || text[i] == ':') && IsDigit(text[i - 1]))) && IsDigit(text[i + 1]))
        return false;
    }
    // A row of dots joins a setting to its value.
    return !Contains(text, " ....") && !IsTornBar(text);
  }

  void Begin(const Line& line) {
    const bool is_long = line.text.size() > kLongestRowBytes;
    // Only at the top of a file is a long line likely to be a header.
    if ((is_long && line.origin.line > 1) || !MayBeHeader(line.text)) return;
    for (const Separator separator : kSeparators) {
      if (line.text.find(CharacterOf(separator)) == std::string_view::npos) continue;
      std::vector<std::string> cells = SplitCells(line.text, separator);
      if (!IsTimingHeader(cells)) continue;
      if (is_long) return line.limits->Note("a table row of", kLongestRowBytes, "bytes");
      table_.separator = separator;
      if (line.origin.line - title_line_ <= kTitleReach) table_.title = title_;
      table_.rows.push_back({KeptLine(line), std::move(cells)});
      break;
    }
    // Until a row follows, this line may as well be the title of the next.
    title_ = line.text;
    title_line_ = line.origin.line;
  }

  // A spreadsheet's cell may hold line breaks, inside its quotes. A row that is cut so keeps the cells before them.
  bool ContinuesCell(const Line& line) {
    const bool toggles = table_.separator < Separator::kGap && table_.separator != Separator::kBar &&
                         std::ranges::count(line.text, '"') % 2 == 1;
    const bool is_inside = lines_of_open_cell_ > 0;
    lines_of_open_cell_ = toggles == is_inside || lines_of_open_cell_ == kMostLinesOfCell ? 0 : lines_of_open_cell_ + 1;
    return is_inside;
  }

  // `-, s, min` below the header.
  bool AddUnits(const std::vector<std::string>& cells) {
    std::vector<std::string>& header = table_.rows[0].cells;
    const auto is_unit = [](const std::string& cell) {
      return SecondsPerUnit(Trim(cell, "()[]")) || (cell.ends_with("/s") && std::ranges::none_of(cell, IsDigit));
    };
    const auto is_other = [&](const std::string& cell) { return !is_unit(cell) && !IsBlank(cell); };
    if (table_.rows.size() > 1 || cells.size() != header.size() || std::ranges::any_of(cells, is_other) ||
        std::ranges::none_of(cells, is_unit))
      return false;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (is_unit(cells[i]) && header[i].size() < kLongestRowBytes) header[i] += " " + cells[i];
    }
    return true;
  }

  // A closing bar that was left out must not move the columns.
  void AlignBars(std::string_view text, std::vector<std::string>& cells) {
    const std::string_view header_text = (*table_.rows[0].line).text;
    if (table_.separator != Separator::kBar || !Trim(header_text).starts_with('|') || !Trim(text).starts_with('|'))
      return;
    if (table_.rows.size() > 1 && !Trim((*table_.rows[1].line).text).starts_with('|')) return;
    if (IsHalfBarred(text)) cells.erase(cells.begin());
    std::vector<std::string>& header = table_.rows[0].cells;
    if (IsHalfBarred(header_text) && header.size() > 2 &&
        header.size() == SplitCells(header_text, table_.separator).size())
      header.erase(header.begin());
  }

  bool AddRow(const Line& line) {
    const bool is_long = line.text.size() > kLongestRowBytes;
    const std::vector<std::string>& header = table_.rows[0].cells;
    std::vector<std::string> cells = SplitCells(line.text, table_.separator);
    if (is_long && (cells.size() != header.size() || !HasTiming(header, cells))) return false;
    AlignBars(line.text, cells);
    if (AddUnits(cells)) return true;
    // Commas and spaces are in every sentence, so there the cells must tally.
    const bool is_loose = table_.separator >= Separator::kComma;
    const bool by_single_spaces = table_.separator == Separator::kSpace;
    if (cells.size() < 2 || (is_loose && cells.size() > header.size()) ||
        (by_single_spaces && (cells.size() != header.size() || IsSentence(cells)))) {
      return false;
    }
    if (!HasTiming(header, cells)) {
      // A run that hung or ran out of memory has no timing, but the table goes on.
      const bool has_count =
          std::ranges::any_of(cells, [](const std::string& cell) { return ParseInt(cell).has_value(); });
      const bool is_terse = std::ranges::all_of(
          cells, [](const std::string& cell) { return Words(cell).size() <= 4 && !Contains(cell, "%"); });
      return (table_.rows.size() > 1 || (has_count && is_terse)) && cells.size() == header.size() &&
             !IsTimingHeader(cells) && !by_single_spaces;
    }
    if (is_long) {
      line.limits->Note("a table row of", kLongestRowBytes, "bytes");
    } else if (table_.rows.size() > kMaxRows) {  // The first is the header.
      line.limits->Note("a table of", kMaxRows, "rows");
    } else {
      table_.rows.push_back({KeptLine(line), std::move(cells)});
    }
    return true;
  }

  static constexpr int64_t kTitleReach = 2;

  Table table_;
  int lines_of_open_cell_ = 0;
  std::string title_;
  int64_t title_line_ = -kTitleReach;
};

}  // namespace

std::unique_ptr<Importer> MakeTableImporter() { return std::make_unique<TableImporter>(); }

}  // namespace paceline
