#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/printable.h"

namespace paceline {

enum class Style { kPlain, kBold, kDim, kRed, kYellow, kGreen, kCyan };

using Rows = std::vector<std::vector<std::string>>;
// Applied to every text on its way out. Empty for none.
using Filter = std::function<std::string(std::string_view)>;

inline std::string Filtered(std::string_view text, const Filter& filter) {
  return filter ? filter(text) : std::string(text);
}

// Pieces, each with whether it is one of our own commands in backticks. Any other backtick is a user's, and stays.
std::vector<std::pair<std::string, bool>> SplitAtCode(std::string_view text);

// What a report is written to: a terminal, Markdown or HTML. All text stays text. Indents are hints for the terminal.
class Page {
 public:
  explicit Page(Filter filter) : filter_(std::move(filter)) {}
  virtual ~Page() = default;

  virtual void Blank() {}
  // Ends the last section.
  virtual void Footer() = 0;
  virtual void Paragraph(std::string_view text, size_t indent = 0, Style style = Style::kPlain) = 0;
  // Begins a section.
  virtual void Section(std::string_view title, std::string_view right = "", Style style = Style::kBold) = 0;
  // One line: `left`, with `right` flush against the margin.
  virtual void Entry(std::string_view left, Style style, std::string_view right) = 0;
  // A piece of an input, and where it is from.
  virtual void Quote(std::string_view label, std::string_view text, size_t indent) = 0;
  // Lines that keep their shape.
  virtual void Listing(const std::vector<std::string>& lines, size_t indent) = 0;
  // To be pasted.
  virtual void Commands(const std::vector<std::string>& commands, size_t indent) { Listing(commands, indent); }
  // The first row is the header. Columns from `first_figure` on are set flush right.
  virtual void Table(Rows rows, size_t first_figure) = 0;
  // If so, charts made of letters are left out.
  virtual bool HasCharts() const { return false; }

  std::string Clean(std::string_view text) const { return Printable(Filtered(text, filter_)); }
  const std::string& text() const { return text_; }

 protected:
  std::string text_;

 private:
  Filter filter_;
};

}  // namespace paceline
