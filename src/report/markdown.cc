#include "report/markdown.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "report/sections.h"

namespace paceline {
namespace {

// Only where a character could mean something, so that the source stays readable. A backslash before `:`, `.` and `@`
// keeps an address from becoming a link.
std::string Escaped(std::string_view text) {
  text = Trim(text);
  const size_t after_digits = text.find_first_not_of("0123456789");
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const std::string_view before = text.substr(0, i);
    const std::string_view after = text.substr(i + 1);
    const bool is_inside_word = i > 0 && !after.empty() && IsWordChar(text[i - 1]) && text[i - 1] != '_' &&
                                IsWordChar(after[0]) && after[0] != '_';
    const bool opens_block =
        (i == 0 && Contains("-+=", {&c, 1})) ||
        (i > 0 && i == after_digits && Contains(".)", {&c, 1}) && (after.empty() || after[0] == ' '));
    const bool opens_link = (c == ':' && after.starts_with("//")) || (c == '.' && before.ends_with("www"));
    if (Contains("\\`*[]<>#|~&$@", {&c, 1}) || (c == '_' && !is_inside_word) || opens_block || opens_link)
      escaped += '\\';
    escaped += c;
  }
  return escaped;
}

class MarkdownPage : public Page {
 public:
  using Page::Page;

  void Footer() override { Block("---"); }

  void Paragraph(std::string_view text, size_t /*indent*/, Style /*style*/) override {
    std::string marked;
    for (const auto& [piece, is_code] : SplitAtCode(Trim(Clean(text)))) {
      const std::string escaped = is_code ? "`" + piece + "`" : Escaped(piece);
      marked += (piece.starts_with(' ') ? " " : "") + escaped + (piece.ends_with(' ') && !escaped.empty() ? " " : "");
    }
    Block(marked);
  }

  void Section(std::string_view title, std::string_view right, Style /*style*/) override {
    Block("### " + Inline(title) + (right.empty() ? "" : " (" + Inline(right) + ")"));
  }

  void Entry(std::string_view left, Style /*style*/, std::string_view right) override {
    Block("- " + Inline(fmt::format("{}: {}", left, right)));
  }

  void Quote(std::string_view label, std::string_view text, size_t /*indent*/) override {
    quotes_.push_back(Clean(label) + "  " + Clean(text));
  }

  void Listing(const std::vector<std::string>& lines, size_t /*indent*/) override {
    std::vector<std::string> clean(lines.size());
    std::ranges::transform(lines, clean.begin(), [&](const std::string& line) { return Clean(line); });
    if (!lines.empty()) Block(Fenced(clean));
  }

  void Table(Rows rows, size_t first_figure) override {
    std::string table;
    for (const std::vector<std::string>& row : rows) {
      for (const std::string& cell : row) table += "| " + Inline(cell) + " ";
      table += "|\n";
      if (&row != rows.data()) continue;
      for (size_t column = 0; column < row.size(); ++column) table += column < first_figure ? "| --- " : "| ---: ";
      table += "|\n";
    }
    table.pop_back();
    Block(table);
  }

  std::string Inline(std::string_view text) const { return Escaped(Clean(text)); }

  // Quotes that follow each other share one block.
  void Block(const std::string& markdown) {
    if (!quotes_.empty()) text_ += "\n" + Fenced(std::exchange(quotes_, {})) + "\n";
    if (!markdown.empty()) text_ += (text_.empty() ? "" : "\n") + markdown + "\n";
  }

 private:
  static std::string Fenced(const std::vector<std::string>& lines) {
    const std::string body = Join(lines, "\n");
    std::string fence = "```";
    while (Contains(body, fence)) fence += fence;
    return fmt::format("{0}\n{1}\n{0}", fence, body);
  }

  std::vector<std::string> quotes_;
};

}  // namespace

std::string RenderMarkdown(const Report& report, const Filter& filter) {
  MarkdownPage page(filter);
  page.Block("## " + page.Inline(report.headline));
  WriteFindings(report, page);
  WriteDetails(report, page);
  page.Block("");
  return page.text();
}

}  // namespace paceline
