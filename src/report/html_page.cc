#include "report/html_page.h"

#include <fmt/core.h>

#include <array>

#include "base/text.h"

namespace paceline {
namespace {

std::string_view ClassOf(Style style) {
  return std::array{"plain", "bold", "dim", "red", "yellow", "green", "plain"}[static_cast<size_t>(style)];
}

std::string Entities(std::string_view text) {
  std::string escaped;
  for (const char c : text)
    escaped += Contains("<>&\"'", {&c, 1}) ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  return escaped;
}

}  // namespace

std::string HtmlPage::Escape(std::string_view text) const { return Entities(Clean(text)); }

void HtmlPage::Footer() {
  if (std::exchange(is_in_section_, false)) text_ += "</section>\n";
}

void HtmlPage::Paragraph(std::string_view text, size_t /*indent*/, Style style) {
  text_ += fmt::format("<p class={}>", ClassOf(style));
  if (StartsWithAny(text, {"Fix: ", "Next: "})) {
    text_ += fmt::format("<b>{}:</b> ", Before(text, ": "));
    text = After(text, ": ");
  }
  for (const auto& [piece, is_code] : SplitAtCode(Clean(text)))
    text_ += is_code ? "<code>" + Entities(piece) + "</code>" : Entities(piece);
  text_ += "</p>\n";
}

void HtmlPage::Section(std::string_view title, std::string_view right, Style style) {
  Footer();
  is_in_section_ = true;
  text_ += fmt::format("<section class={}><div class=head><h2>{}</h2><span>{}</span></div>\n", ClassOf(style),
                       Escape(title), Escape(right));
}

void HtmlPage::Entry(std::string_view left, Style style, std::string_view right) {
  text_ += fmt::format("<div class=\"entry {}\"><code>{}</code><span>{}</span></div>\n", ClassOf(style),
                       Escape(Trim(left)), Escape(right));
}

void HtmlPage::Quote(std::string_view label, std::string_view text, size_t /*indent*/) {
  text_ += fmt::format("<div class=quote><cite>{}</cite> {}</div>\n", Escape(label), Escape(text));
}

void HtmlPage::Listing(const std::vector<std::string>& lines, size_t /*indent*/) {
  if (lines.empty()) return;
  text_ += "<pre>";
  for (const std::string& line : lines) text_ += Escape(line) + "\n";
  text_ += "</pre>\n";
}

void HtmlPage::Table(Rows rows, size_t first_figure) {
  text_ += "<div class=scroll><table>";
  for (const std::vector<std::string>& row : rows) {
    text_ += "<tr>";
    for (size_t i = 0; i < row.size(); ++i)
      text_ += fmt::format("<{0}{1}>{2}</{0}>", &row == rows.data() ? "th" : "td", i < first_figure ? "" : " class=n",
                           Escape(row[i]));
    text_ += "</tr>\n";
  }
  text_ += "</table></div>\n";
}

}  // namespace paceline
