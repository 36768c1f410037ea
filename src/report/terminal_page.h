#pragma once

#include "report/page.h"

namespace paceline {

// For 80 columns. Quotes are cut to two lines, and wide cells and listed lines are shortened.
class TerminalPage : public Page {
 public:
  static constexpr size_t kWidth = 80;

  explicit TerminalPage(bool colour, Filter filter = {}) : Page(std::move(filter)), colour_(colour) {}

  void Blank() override;
  void Footer() override { Blank(); }
  void Paragraph(std::string_view text, size_t indent = 0, Style style = Style::kPlain) override;
  void Section(std::string_view title, std::string_view right = "", Style style = Style::kBold) override;
  void Entry(std::string_view left, Style style, std::string_view right) override;
  void Quote(std::string_view label, std::string_view text, size_t indent) override;
  void Listing(const std::vector<std::string>& lines, size_t indent) override;
  void Commands(const std::vector<std::string>& commands, size_t indent) override;
  void Table(Rows rows, size_t first_figure) override;

  // Broken with backslashes, which both a shell and Python read as one line.
  void Command(std::string_view command, size_t indent);

 private:
  std::string Styled(std::string_view text, Style style) const;
  void Line(size_t indent, std::string_view text, Style style = Style::kPlain);

  bool colour_;
};

}  // namespace paceline
