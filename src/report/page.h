#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace paceline {

enum class Style { kPlain, kBold, kDim, kRed, kYellow, kGreen, kCyan };

using Rows = std::vector<std::vector<std::string>>;

// Valid UTF-8 with no control characters, so that text from an input cannot drive the terminal.
std::string Printable(std::string_view text);

// Text for a terminal of 80 columns. Everything written to it is made printable.
class Page {
 public:
  static constexpr size_t kWidth = 80;

  explicit Page(bool colour) : colour_(colour) {}

  void Blank();
  void Paragraph(std::string_view text, size_t indent = 0, Style style = Style::kPlain);
  // `left`, with `right` flush against the margin.
  void Heading(std::string_view left, Style style, std::string_view right = "");
  // A bold heading after a blank line.
  void Section(std::string_view title, std::string_view right = "");
  // Lines that keep their shape. Those too long lose their start.
  void Listing(const std::vector<std::string>& lines, size_t indent);
  // `label`, then as much of `text` as fits in two lines.
  void Quote(std::string_view label, std::string_view text, size_t indent);
  // Broken with backslashes, which both a shell and Python read as one line.
  void Command(std::string_view command, size_t indent);
  // The first row is the header. Columns from `first_figure` on are set flush right; wide cells are shortened.
  void Table(Rows rows, size_t first_figure);

  const std::string& text() const { return text_; }

 private:
  std::string Styled(std::string_view text, Style style) const;
  void Line(size_t indent, std::string_view text, Style style = Style::kPlain);

  bool colour_;
  std::string text_;
};

}  // namespace paceline
