#include "report/terminal_page.h"

#include "base/property_test_support.h"
#include "base/text.h"

namespace paceline {
namespace {

TEST(TerminalPage, AnyTextFitsAndHoldsNoControls) {
  ExpectProperty([](const std::string& label, const std::vector<std::string>& words) {
    const std::string text = Join(words, " ");
    TerminalPage page(false);
    page.Paragraph(text, 2);
    page.Quote(label, text, 4);
    page.Entry(text, Style::kRed, "72%");
    page.Table({{label, text, label}, {text, "", text}}, 1);
    for (const std::string_view line : Split(page.text(), "\n")) {
      RC_ASSERT(std::ranges::count_if(line, [](char c) { return (c & 0xC0) != 0x80; }) <= 80);
      RC_ASSERT(Printable(line) == line);
      RC_ASSERT(std::ranges::none_of(line, [](char c) { return c >= 0 && c < ' '; }));
    }
  });
}

TEST(TerminalPage, BreaksCommandsOnlyOutsideQuotes) {
  TerminalPage page(false);
  const std::string quoted = "'" + std::string(30, 'a') + " " + std::string(30, 'b') + "'";
  page.Command("echo first-argument-of-some-length " + quoted, 4);
  EXPECT_EQ(page.text(), "    echo first-argument-of-some-length \\\n    " + quoted + "\n");
}

}  // namespace
}  // namespace paceline
