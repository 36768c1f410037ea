#include "ingest/timing.h"

#include <gtest/gtest.h>

namespace paceline {
namespace {

RankSteps TimingOf(Statistic statistic, int lines, const std::function<ProgressFigures(int)>& figures_of) {
  Progress progress{"loop", statistic};
  Series series(progress, {}, 64);
  for (int line = 1; line <= lines; ++line) {
    progress.figures = figures_of(line);
    series.Add(progress, {.line = line}, {});
  }
  EXPECT_LE(series.samples().size(), 64);
  return Summarize(series);
}

ProgressFigures StepTaking(double step, double seconds, std::optional<double> clock = {}) {
  ProgressFigures figures{.step = step, .clock_seconds = clock};
  figures.seconds[Phase::kStep] = seconds;
  return figures;
}

TEST(RankSteps, LeavesOutWarmUpButNotLaterStalls) {
  const RankSteps timing = TimingOf(Statistic::kRecent, 12, [](int line) {
    return StepTaking(line, line <= 2 ? 9 : line == 8 ? 3 : 1);
  });
  EXPECT_DOUBLE_EQ(*timing.seconds[Phase::kStep], 1.2);
  EXPECT_DOUBLE_EQ(*timing.typical_seconds[Phase::kStep], 1);
}

TEST(RankSteps, TakesWarmUpOutOfARunningMean) {
  const RankSteps timing = TimingOf(Statistic::kRunningMean, 5,
                                    [](int line) { return StepTaking(10 * line, (20 + 5.0 * line) / (10 * line)); });
  EXPECT_NEAR(*timing.seconds[Phase::kStep], 0.5, 1e-9);
}

TEST(RankSteps, ALongLogIsSampledAndKeepsItsEnd) {
  const RankSteps timing = TimingOf(
      Statistic::kRecent, 100001, [](int line) { return ProgressFigures{.step = line, .clock_seconds = line * 0.25}; });
  EXPECT_DOUBLE_EQ(*timing.seconds[Phase::kStep], 0.25);
  EXPECT_EQ(timing.source.line, 100001);
}

TEST(RankSteps, CrossesMidnightWithoutADate) {
  const RankSteps timing = TimingOf(Statistic::kRecent, 4, [](int line) {
    return ProgressFigures{.step = 100 * line, .clock_seconds = (86300 + 50 * line) % 86400};
  });
  EXPECT_DOUBLE_EQ(*timing.seconds[Phase::kStep], 0.5);
}

TEST(RankSteps, SeesThatTimeIsSinceTheStart) {
  EXPECT_DOUBLE_EQ(*TimingOf(Statistic::kRecent, 5, [](int line) { return StepTaking(100 * line, 30.0 * line); })
                        .seconds[Phase::kStep],
                   0.3);
}

TEST(RankSteps, SeesThatTimeIsSinceTheLastLine) {
  EXPECT_DOUBLE_EQ(*TimingOf(Statistic::kRecent, 5, [](int line) { return StepTaking(100 * line, 30, 30 * line); })
                        .seconds[Phase::kStep],
                   0.3);
}

}  // namespace
}  // namespace paceline
