#include "diagnosis/resolver.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace paceline {
namespace {

using testing::ElementsAre;
using enum Confidence;
using enum FindingKind;

const std::array<Check, 7> kChecks = {{{{"stop", kStops}, {"later-stop"}},
                                       {{"later-stop", kStops}},
                                       {{"link", kSlows}},
                                       {{"root", kSlows}, {"link", "rival"}},
                                       {{"rival", kSlows}, {"root"}},
                                       {{"exposed", kSymptom}, {"scaling"}},
                                       {{"scaling", kSymptom}}}};

Candidate Found(std::string_view id, Confidence confidence, std::optional<double> cost = {},
                std::vector<size_t> runs = {0}) {
  const Check& check = *std::ranges::find(kChecks, id, [](const Check& own) { return own.explanation.id; });
  return {{.id = std::string(id),
           .kind = check.explanation.kind,
           .confidence = confidence,
           .lost_share = cost,
           .runs = std::move(runs)},
          &check};
}

std::vector<std::string> Ids(const std::vector<Candidate>& candidates) {
  std::vector<std::string> ids;
  for (const Finding& finding : Resolve(candidates)) ids.push_back(finding.id);
  return ids;
}

TEST(Resolver, RanksStopsThenSlowsThenSymptomsThenHarmless) {
  EXPECT_THAT(Ids({Found("root", kHarmless), Found("scaling", kSuspect, 0.9), Found("link", kSuspect),
                   Found("stop", kSuspect)}),
              ElementsAre("stop", "link", "scaling", "root"));
}

TEST(Resolver, RanksACauseBeforeASuspectAndCausesByCost) {
  EXPECT_THAT(Ids({Found("link", kSuspect, 0.9), Found("rival", kCause, 0.1)}), ElementsAre("rival", "link"));
  EXPECT_THAT(Ids({Found("link", kCause, 0.2), Found("rival", kCause, 0.4)}), ElementsAre("rival", "link"));
}

TEST(Resolver, OnlyACauseHidesItsConsequence) {
  EXPECT_THAT(Ids({Found("later-stop", kCause), Found("stop", kCause)}), ElementsAre("stop"));
  EXPECT_THAT(Ids({Found("later-stop", kSuspect), Found("stop", kSuspect)}), ElementsAre("stop", "later-stop"));
}

TEST(Resolver, HidesNothingInAnotherRun) {
  EXPECT_THAT(Ids({Found("stop", kCause), Found("later-stop", kCause, {}, {1})}), ElementsAre("stop", "later-stop"));
}

TEST(Resolver, AFindingAboutTheMachinesSharesEveryRun) {
  EXPECT_THAT(Ids({Found("stop", kCause, {}, {}), Found("later-stop", kCause, {}, {1})}), ElementsAre("stop"));
  EXPECT_THAT(Ids({Found("stop", kCause, {}, {1}), Found("later-stop", kCause, {}, {})}), ElementsAre("stop"));
}

TEST(Resolver, ACauseHidesNothingThatCostsOverTwiceAsMuch) {
  EXPECT_THAT(Ids({Found("root", kCause, 0.3), Found("link", kCause, 0.5)}), ElementsAre("root"));
  EXPECT_THAT(Ids({Found("root", kCause, 0.2), Found("link", kCause, 0.5)}), ElementsAre("link", "root"));
}

TEST(Resolver, AFindingWithNoCostNeverHidesOneThatHasACost) {
  EXPECT_THAT(Ids({Found("link", kCause, 0.6), Found("root", kCause)}), ElementsAre("root", "link"));
  EXPECT_THAT(Ids({Found("scaling", kSuspect, 0.6), Found("root", kCause)}), ElementsAre("root", "scaling"));
  EXPECT_THAT(Ids({Found("link", kCause, 0.6), Found("rival", kCause)}), ElementsAre("link", "rival"));
}

TEST(Resolver, OfTwoThatExplainEachOtherTheFirstStays) {
  EXPECT_THAT(Ids({Found("root", kCause, 0.3), Found("rival", kCause, 0.4)}), ElementsAre("rival"));
}

TEST(Resolver, ACauseHidesASymptomAndASymptomOnlyThoseItLists) {
  EXPECT_THAT(Ids({Found("link", kCause, 0.2), Found("scaling", kSuspect, 0.3)}), ElementsAre("link"));
  EXPECT_THAT(Ids({Found("scaling", kSuspect, 0.9), Found("exposed", kSuspect, 0.3)}), ElementsAre("exposed"));
}

TEST(Resolver, OnlyALargeCauseHidesASymptomInASisterRun) {
  EXPECT_THAT(Ids({Found("link", kCause, 0.5), Found("scaling", kSuspect, 0.5, {1})}), ElementsAre("link"));
  EXPECT_THAT(Ids({Found("link", kCause, 0.2), Found("scaling", kSuspect, 0.2, {1})}), ElementsAre("link", "scaling"));
}

TEST(Resolver, KeepsTheDearestOfRepeats) {
  const std::vector<Finding> findings = Resolve({Found("link", kCause, 0.3), Found("link", kCause, 0.6, {1})});
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(findings[0].runs, ElementsAre(1));
}

TEST(Resolver, AHiddenFindingIsNotCalledHarmless) {
  EXPECT_THAT(Ids({Found("stop", kCause), Found("later-stop", kCause), Found("later-stop", kHarmless, {}, {1})}),
              ElementsAre("stop"));
}

TEST(Resolver, HidesNothingThatAProbeFound) {
  Candidate probed = Found("later-stop", kCause, {}, {});
  probed.is_probed = true;
  EXPECT_THAT(Ids({Found("stop", kCause), probed}), ElementsAre("stop", "later-stop"));
}

}  // namespace
}  // namespace paceline
