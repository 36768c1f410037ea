#pragma once

#include "report/page.h"

namespace paceline {

// The inside of <main>. Each section is a card.
class HtmlPage : public Page {
 public:
  using Page::Page;

  void Footer() override;
  void Paragraph(std::string_view text, size_t indent = 0, Style style = Style::kPlain) override;
  void Section(std::string_view title, std::string_view right = "", Style style = Style::kBold) override;
  void Entry(std::string_view left, Style style, std::string_view right) override;
  void Quote(std::string_view label, std::string_view text, size_t indent) override;
  void Listing(const std::vector<std::string>& lines, size_t indent) override;
  void Table(Rows rows, size_t first_figure) override;
  bool HasCharts() const override { return true; }

  // For an element's content or a quoted attribute.
  std::string Escape(std::string_view text) const;
  void Markup(std::string_view html) { text_ += html; }

 private:
  bool is_in_section_ = false;
};

}  // namespace paceline
