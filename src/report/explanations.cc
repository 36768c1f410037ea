#include "report/explanations.h"

#include <fmt/core.h>

#include "report/terminal_page.h"
#include "report/words.h"

namespace paceline {
namespace {

constexpr std::array kKinds = {FindingKind::kStops, FindingKind::kSlows, FindingKind::kSymptom};

std::array<std::pair<std::string_view, std::string_view>, 4> PartsOf(const Explanation& text) {
  return {
      {{"Evidence", text.detects}, {"Why it matters", text.why}, {"Fix", text.fix}, {"Not this when", text.not_when}}};
}

}  // namespace

std::string RenderExplanation(const Explanation& explanation, bool colour) {
  TerminalPage page(colour);
  page.Paragraph(fmt::format("{}: {}", explanation.id, explanation.title), 0, Style::kBold);
  for (const auto& [heading, text] : PartsOf(explanation)) {
    page.Section(heading);
    page.Paragraph(text, 2);
  }
  return page.text();
}

std::string RenderExplanationList(std::span<const Explanation> explanations, bool colour) {
  TerminalPage page(colour);
  for (const FindingKind kind : kKinds) {
    page.Section(HeadingOf(kind));
    for (const Explanation& text : explanations) {
      if (text.kind == kind) page.Paragraph(fmt::format("{:24}{}", text.id, text.title), 2);
    }
  }
  return page.text();
}

std::string RenderExplanationsAsMarkdown(std::span<const Explanation> explanations) {
  std::string page =
      "# Findings\n\n"
      "<!-- Made by `paceline explain --markdown` from the text in src/checks. -->\n\n"
      "A finding is a `cause` when the evidence decides it, a `suspect` when it fits but something else could too, "
      "and\n"
      "`harmless` when it only looks alarming. Ids are permanent. `paceline explain ID` prints the same text.\n";
  for (const FindingKind kind : kKinds) {
    page += fmt::format("\n## {}\n", HeadingOf(kind));
    for (const Explanation& explanation : explanations) {
      if (explanation.kind != kind) continue;
      page += fmt::format("\n### {}\n\n{}.\n\n", explanation.id, explanation.title);
      for (const auto& [heading, text] : PartsOf(explanation)) page += fmt::format("- **{}:** {}\n", heading, text);
    }
  }
  return page;
}

}  // namespace paceline
