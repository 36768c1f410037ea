#include "importers/text/trigger_set.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "importers/registry.h"
#include "importers/text/trigger_outline.h"

namespace paceline {
namespace {

// Against one automaton of all the expressions, which takes no short cut.
void ExpectSameMatches(const std::vector<std::string>& expressions, const std::vector<std::string>& lines) {
  TriggerSet triggers(expressions);
  const PatternSet plain(expressions);
  for (const std::string& line : lines) {
    std::vector<int> found;
    std::vector<int> expected;
    triggers.FindAll(line, found);
    plain.FindAll(line, expected);
    std::sort(expected.begin(), expected.end());
    ASSERT_EQ(found, expected) << line;
  }
}

TEST(TriggerSet, MissesNoTriggerOfAnImporter) {
  std::vector<std::string> expressions;
  for (const auto& importer : MakeImporters()) {
    for (const std::string& expression : importer->Triggers()) {
      EXPECT_NE(OutlineOf(expression).for_any_digits, "") << expression << " would be tried alone on every line";
      expressions.push_back(expression);
    }
  }
  std::vector<std::string> lines;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(PACELINE_CASES "/formats")) {
    if (!entry.is_regular_file() || entry.path().parent_path().filename() != "input") continue;
    std::ifstream file(entry.path());
    std::string line;
    for (int count = 0; count < 40 && std::getline(file, line); ++count) lines.push_back(line);
  }
  ASSERT_GT(lines.size(), 1000);
  ExpectSameMatches(expressions, lines);
}

TEST(TriggerSet, TellsApartLinesThatDifferOnlyInTheirDigits) {
  ExpectSameMatches({"errno: 97", "fp16", "z3", "stage [1-3]", "s[^0]$", "s[5-]$", "s[+-4]$", R"(s\x37)", R"(s\d{2})"},
                    {"errno: 98", "errno: 97", "errno: 00", "fp32", "fp16", "z2", "z3", "stage 0", "stage 2", "stage 4",
                     "s0", "s3", "s5", "s7", "s-", "s77"});
}

TEST(TriggerSet, AsksForNoLiteralThatAMatchMayLack) {
  ExpectSameMatches(
      {"ranks? left", "(?:global )?step", "epoch|it", "(?i)World Size", "a(?:bcde){0,2}f", "loss+es",
       "(?:warm|cool)(?:ing)* up", R"(time\.\w*\|)", "[]|(]abcd", R"(\Qa|b\E)", "(?P<name>x)", "(?i)\xc4rger"},
      {"rank left", "ranks left", "step", "it", "WORLD SIZE", "af", "lossses", "cool up", "warming up", "time.s|",
       "]abcd", "a|b", "x", "\xe4RGER", "", "Step"});
}

TEST(TriggerOutline, TakesTheLongestLiteralOfEachAlternative) {
  const TriggerOutline outline = OutlineOf(R"(^rank \d+ (?:timed out|was killed)|exit 1[0-4]{2})");
  EXPECT_EQ(outline.literals, (std::vector<std::string>{"timed out", "was killed", "exit 1"}));
  EXPECT_EQ(outline.for_any_digits, R"(^rank \d+ (?:timed out|was killed)|exit \d[0-4\d]{2})");
}

}  // namespace
}  // namespace paceline
