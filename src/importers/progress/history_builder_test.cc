#include "importers/progress/history_builder.h"

#include "base/property_test_support.h"
#include "base/statistics.h"

namespace paceline {
namespace {

TEST(HistoryBuilder, LosesNoTimeAndStaysSmall) {
  ExpectProperty([](const std::vector<uint8_t>& pattern) {
    HistoryBuilder builder;
    double seconds = 0;
    const size_t steps = pattern.empty() ? 0 : 700;
    for (size_t i = 0; i < steps; ++i) {
      const int kind = pattern[i % pattern.size()] % 16;
      StepRecord step{.index = static_cast<double>(i), .wall = kind < 3 ? 2.0 : 0.1, .pause = kind % 5 == 0 ? 1.0 : 0};
      if (kind % 4 == 1) std::tie(step.saves, step.save) = std::pair(1, 0.05);
      seconds += step.wall + step.pause;
      builder.Add(step);
    }
    const History history = std::move(builder).Finish();
    double counted = history.warm_up_seconds;
    for (const StepRecord& stretch : history.stretches) counted += stretch.wall;
    for (const EpisodeTotal& total : history.totals) counted += total.seconds;
    RC_ASSERT(Near(counted, seconds, 1e-9));
    RC_ASSERT(std::max(history.stretches.size(), history.episodes.size()) <= 512U);
  });
}

TEST(HistoryBuilder, TakesNoLastingChangeForAStall) {
  HistoryBuilder builder;
  for (int i = 0; i < 100; ++i) builder.Add({.index = 1.0 * i, .wall = i == 30 ? 5 : i < 60 ? 0.1 : 1});
  const History history = std::move(builder).Finish();
  ASSERT_EQ(history.episodes.size(), 1);
  EXPECT_EQ(history.episodes[0].step, 30);
  EXPECT_DOUBLE_EQ(history.episodes[0].seconds, 4.9);
}

TEST(HistoryBuilder, QuotesOnlyASampleOfThePhaseThatStalled) {
  const auto line_of = [](const std::vector<StackSample>& samples) {
    HistoryBuilder builder;
    for (int i = 0; i < 40; ++i) {
      builder.Add({.index = 1.0 * i, .wall = i == 20 ? 2.1 : 0.1, .forward = 0.04, .backward = 0.05}, {},
                  i == 20 ? samples : std::vector<StackSample>());
    }
    return std::move(builder).Finish().episodes.at(0).sample.value_or(StackSample()).at;
  };
  const StackSample stalled{.phase = "rest", .at = "stalled"};
  for (const char* phase : {"data", "forward", "backward", "optimizer"}) {
    EXPECT_EQ(line_of({stalled, {.phase = phase, .at = "afterwards"}}), "stalled");
    EXPECT_EQ(line_of({{.phase = phase, .at = "afterwards"}}), "");
  }
}

}  // namespace
}  // namespace paceline
