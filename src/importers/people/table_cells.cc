#include "importers/people/table_cells.h"

#include "base/characters.h"
#include "base/pattern.h"
#include "base/text.h"

namespace paceline {
namespace {

// Full-width forms, and the spaces that do not break.
std::string Narrowed(std::string_view text) {
  const std::string valid = ToUtf8(text);
  std::string narrow;
  for (std::string_view rest = valid; !rest.empty(); rest.remove_prefix(FirstCharacter(rest).bytes)) {
    const char32_t code = FirstCharacter(rest).code;
    const bool is_space = code == 0xA0 || code == 0x2009 || code == 0x202F || code == 0x3000;
    AppendUtf8(is_space ? ' ' : code >= 0xFF01 && code <= 0xFF5E ? code - 0xFEE0 : code, narrow);
  }
  return narrow;
}

// Without the marks that can only be between thousands.
std::string WithPlainFigure(std::string cell) {
  static const Pattern grouped(R"(^([1-9]\d{0,2}(?:[ ']\d{3})+)((?:[.,]\d+)?\D*)$)");
  static const Pattern pointed(R"(^([1-9]\d{0,2}(?:\.\d{3})+)(,\d+\D*)$)");
  static const Pattern marks(R"(\D)");
  if (cell.empty() || !IsDigit(cell[0])) return cell;
  std::optional<Match> parts = grouped.Find(cell);
  if (!parts) parts = pointed.Find(cell);
  return parts ? marks.ReplaceAll((*parts)[1], "") + parts->Text(2) : cell;
}

// What the figures that can be read in only one way say about the others.
struct Marks {
  bool has_decimal_comma = false;
  bool has_decimal_point = false;
  bool has_hundreds = false;  // Such as 950, beside which 1.850 is no fraction.

  void Note(std::string_view cell) {
    static const Pattern fraction(R"(^(?:\d[\d,]*(\.)|\d+,)\d+\D*$)");
    static const Pattern hundreds(R"(^[1-9]\d\d\D*$)");
    has_hundreds |= hundreds.Matches(cell);
    if (const std::optional<Match> match = Doubtful(cell) ? std::nullopt : fraction.Find(cell))
      ((*match)[1].empty() ? has_decimal_comma : has_decimal_point) = true;
  }

  static std::optional<Match> Doubtful(std::string_view cell) {
    static const Pattern doubtful(R"(^([1-9]\d{0,2})([.,])(\d{3}\D*)$)");
    return doubtful.Find(cell);
  }
};

bool IsDecimalMark(char mark, const Marks& column, const Marks& table, Separator separator) {
  for (const Marks* marks : {&column, &table}) {
    if (marks->has_decimal_comma != marks->has_decimal_point) return (mark == ',') == marks->has_decimal_comma;
    if (column.has_hundreds) return false;
  }
  // Spreadsheets use semicolons where the comma is the decimal mark.
  return mark == '.' || separator == Separator::kSemicolon;
}

std::vector<std::string> SplitQuoted(std::string_view text, char separator) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (const char c : text) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == '|' && cells.back().ends_with('\\')) {
      cells.back().back() = c;  // Markdown's escape.
    } else if (c == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  return cells;
}

}  // namespace

std::vector<std::string> SplitCells(std::string_view text, Separator separator) {
  static const Pattern gap(R"(\s{2,}|\t)");
  std::string line = Narrowed(text);
  if (separator >= Separator::kGap) line = gap.ReplaceAll(Trim(line), separator == Separator::kGap ? "\t" : " ");
  if (separator == Separator::kBar) {
    line = std::string(Trim(line));
    // Without a closing bar, an opening one may follow an empty cell.
    if (line.size() > 1 && line.starts_with('|') && line.ends_with('|')) line = line.substr(1, line.size() - 2);
  }
  std::vector<std::string> cells = SplitQuoted(line, separator == Separator::kGap ? '\t' : CharacterOf(separator));
  for (std::string& cell : cells) cell = WithPlainFigure(std::string(Trim(cell, " \t*`")));
  return cells;
}

void ResolveMarks(const std::vector<std::vector<std::string*>>& columns, Separator separator) {
  Marks table;
  std::vector<Marks> own(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    for (const std::string* cell : columns[i]) {
      table.Note(*cell);
      own[i].Note(*cell);
    }
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    for (std::string* cell : columns[i]) {
      if (const std::optional<Match> parts = Marks::Doubtful(*cell))
        *cell = parts->Text(1) + (IsDecimalMark((*parts)[2][0], own[i], table, separator) ? "." : "") + parts->Text(3);
    }
  }
}

}  // namespace paceline
