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

// Spreadsheets use semicolons where the comma is the decimal mark, so there `1,250` is a fraction.
std::string WithPlainFigure(std::string cell, Separator separator) {
  static const Pattern grouped(R"(^([1-9]\d{0,2}(?:[ ']\d{3})+)(?:[.,](\d+))?(\D*)$)");
  static const Pattern pointed(R"(^([1-9]\d{0,2}(?:\.\d{3})+),(\d+)(\D*)$)");
  static const Pattern fraction(R"(^(\d+),(\d+)(\D*)$)");
  static const Pattern marks(R"(\D)");
  if (cell.empty() || !IsDigit(cell[0])) return cell;
  std::optional<Match> parts = grouped.Find(cell);
  if (!parts) parts = pointed.Find(cell);
  if (!parts && separator == Separator::kSemicolon) parts = fraction.Find(cell);
  if (!parts) return cell;
  return marks.ReplaceAll((*parts)[1], "") + ((*parts)[2].empty() ? "" : ".") + parts->Text(2) + parts->Text(3);
}

std::vector<std::string> SplitQuoted(std::string_view text, char separator) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (const char c : text) {
    if (c == '"') {
      quoted = !quoted;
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
  for (std::string& cell : cells) cell = WithPlainFigure(std::string(Trim(cell, " \t*`")), separator);
  return cells;
}

}  // namespace paceline
