#include "report/terminal_page.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/characters.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr std::string_view kEllipsis = "...";

// East Asian scripts and emoji take two columns.
size_t ColumnsOf(char32_t c) {
  const bool is_wide = (c >= 0x1100 && c <= 0x115F) || (c >= 0x2600 && c <= 0x27BF) || (c >= 0x2E80 && c <= 0xD7A3) ||
                       (c >= 0xF900 && c <= 0xFAFF) || (c >= 0xFF00 && c <= 0xFF60) || c >= 0x1F300;
  return is_wide ? 2 : 1;
}

size_t WidthOf(std::string_view text) {
  size_t width = 0;
  for (; !text.empty(); text.remove_prefix(FirstCharacter(text).bytes)) width += ColumnsOf(FirstCharacter(text).code);
  return width;
}

std::string_view Head(std::string_view text, size_t width) {
  size_t end = 0;
  for (size_t used = 0; end < text.size(); end += FirstCharacter(text.substr(end)).bytes) {
    if ((used += ColumnsOf(FirstCharacter(text.substr(end)).code)) > width) break;
  }
  return text.substr(0, end);
}

std::string CutEnd(std::string_view text, size_t width) {
  return WidthOf(text) <= width ? std::string(text)
                                : std::string(Head(text, width - kEllipsis.size())) + std::string(kEllipsis);
}

// The end of a path says more than its start.
std::string CutStart(std::string_view text, size_t width) {
  if (WidthOf(text) <= width) return std::string(text);
  while (WidthOf(text) + kEllipsis.size() > width) text.remove_prefix(FirstCharacter(text).bytes);
  return std::string(kEllipsis) + std::string(text);
}

// Takes as many words as fit, or part of a word that is too long.
std::string_view TakeLine(std::string_view& text, size_t width) {
  std::string_view line = Head(text, width);
  if (line.size() < text.size() && text[line.size()] != ' ') line = line.substr(0, line.rfind(' '));
  text = Trim(text.substr(line.size()));
  return Trim(line);
}

std::string SingleSpaced(std::string_view text) {
  std::string joined;
  for (const std::string_view word : Words(text)) joined.append(joined.empty() ? "" : " ").append(word);
  return joined;
}

}  // namespace

std::string TerminalPage::Styled(std::string_view text, Style style) const {
  constexpr std::array<std::string_view, 7> kCodes = {"", "1", "2", "1;31", "1;33", "1;32", "36"};
  if (!colour_ || style == Style::kPlain) return std::string(text);
  return std::string("\x1b[").append(kCodes[static_cast<size_t>(style)]).append("m").append(text).append("\x1b[0m");
}

void TerminalPage::Line(size_t indent, std::string_view text, Style style) {
  text_.append(indent, ' ').append(Styled(text, style)) += '\n';
}

void TerminalPage::Blank() {
  if (!text_.empty() && !text_.ends_with("\n\n")) text_ += '\n';
}

void TerminalPage::Paragraph(std::string_view text, size_t indent, Style style) {
  const std::string printable = Clean(text);
  for (std::string_view rest = Trim(printable); !rest.empty();) Line(indent, TakeLine(rest, kWidth - indent), style);
}

void TerminalPage::Entry(std::string_view left, Style style, std::string_view right) {
  const std::string title = CutEnd(Clean(left), kWidth - right.size() - 1);
  Line(0, Styled(title, style) +
              (right.empty() ? "" : std::string(kWidth - WidthOf(title) - right.size(), ' ').append(right)));
}

void TerminalPage::Section(std::string_view title, std::string_view right, Style style) {
  Blank();
  Entry(title, style, right);
}

void TerminalPage::Listing(const std::vector<std::string>& lines, size_t indent) {
  for (const std::string& line : lines) Line(indent, CutStart(Clean(line), kWidth - indent));
}

void TerminalPage::Quote(std::string_view label, std::string_view text, size_t indent) {
  const std::string place = CutStart(Clean(label), kWidth / 2);
  const std::string quote = SingleSpaced(Clean(text));
  std::string_view rest = quote;
  const std::string_view first = TakeLine(rest, kWidth - indent - WidthOf(place) - 2);
  Line(indent, Styled(place, Style::kDim) + (first.empty() ? "" : "  ") + std::string(first));
  if (!rest.empty()) Line(indent + 2, CutEnd(rest, kWidth - indent - 2));
}

void TerminalPage::Commands(const std::vector<std::string>& commands, size_t indent) {
  for (const std::string& command : commands) Command(command, indent);
}

void TerminalPage::Command(std::string_view command, size_t indent) {
  const std::string printable = Clean(command);
  std::string_view rest = printable;
  while (indent + WidthOf(rest) > kWidth) {
    // Only a space outside quotes is a safe place. Failing that, a long line is better than a broken command.
    size_t place = 0;
    char quote = 0;
    const std::string_view head = Head(rest, kWidth - indent - 2);
    for (size_t i = 0; i < head.size(); ++i) {
      if (head[i] == '\\' && quote != '\'') {
        ++i;
        continue;
      }
      if (quote == 0 && head[i] == ' ') place = i;
      if (head[i] == '\'' || head[i] == '"') quote = quote == 0 ? head[i] : quote == head[i] ? '\0' : quote;
    }
    if (place == 0) break;
    Line(indent, std::string(rest.substr(0, place)) + " \\", Style::kCyan);
    rest.remove_prefix(place + 1);
  }
  Line(indent, rest, Style::kCyan);
}

void TerminalPage::Table(Rows rows, size_t first_figure) {
  constexpr size_t kGap = 2;
  std::vector<size_t> widths(rows[0].size());
  for (std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], WidthOf(row[i] = Clean(row[i])));
  }
  while (std::accumulate(widths.begin(), widths.end(), kGap * widths.size()) > kWidth)
    --*std::ranges::max_element(widths);
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Contains(row[i], "/") ? CutStart(row[i], widths[i]) : CutEnd(row[i], widths[i]);
      const std::string padding(widths[i] - WidthOf(cell), ' ');
      line.append(kGap, ' ').append(i >= first_figure ? padding + cell : cell + padding);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    Line(0, line, &row == rows.data() ? Style::kDim : Style::kPlain);
  }
}

}  // namespace paceline
