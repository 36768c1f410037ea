#include "runtime/step_builder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace paceline {
namespace {

using enum Mark;

struct After {
  double seconds;
  Mark mark;
  double value = 0;
};

StepRecord LastOf(int rounds, StepBuilder& builder, const std::vector<After>& loop) {
  StepRecord last;
  double now = 0;
  for (int round = 0; round < rounds; ++round) {
    for (const After& entry : loop) last = builder.Add(entry.mark, now += entry.seconds, entry.value).value_or(last);
  }
  return last;
}

TEST(StepBuilder, GivesEachStretchToItsInnermostPhase) {
  StepBuilder builder;
  builder.SetGradientBytes({4, 4});
  const StepRecord step = LastOf(3, builder,
                                 {{1, kDataBegin},
                                  {2, kDataEnd},
                                  {1, kForwardBegin},
                                  {3, kNormCollectiveBegin, 8},
                                  {5, kCollectiveEnd},
                                  {1, kBackwardBegin, 1},
                                  {2, kGradient, 1},
                                  {4, kGradient, 0},
                                  {7, kBackwardEnd},
                                  {1, kOptimizerBegin},
                                  {9, kOptimizerEnd}});
  EXPECT_EQ(std::tuple(step.wall, step.data, step.forward, step.backward, step.exposed, step.optimizer),
            std::tuple(36, 2, 4, 6, 7, 9));
  EXPECT_EQ(std::tuple(step.collectives, step.norm, step.norm_calls, step.norm_bytes), std::tuple(5, 5, 1, 8));
  EXPECT_THAT(step.ready, testing::ElementsAre(15, 19));
}

TEST(StepBuilder, TakesValidationOutOfTheStep) {
  StepBuilder builder;
  const StepRecord step = LastOf(2, builder,
                                 {{1, kDataBegin, 1},
                                  {10, kDataEnd},
                                  {20, kDataBegin},
                                  {2, kDataEnd},
                                  {3, kBackwardBegin},
                                  {4, kBackwardEnd},
                                  {0, kOptimizerBegin},
                                  {5, kOptimizerEnd}});
  EXPECT_EQ(std::tuple(step.wall, step.pause, step.data, step.forward, step.batches), std::tuple(15, 30, 2, 3, 1));
}

TEST(StepBuilder, CountsMicroBatchesThatWereFetchedAhead) {
  StepBuilder builder;
  std::vector<After> loop;
  for (int batch = 0; batch < 3; ++batch)
    loop.insert(loop.end(), {{1, kDataBegin}, {1, kDataEnd, 1}, {0, kTokens, 10.0 + batch}});
  for (int batch = 0; batch < 3; ++batch) loop.insert(loop.end(), {{1, kBackwardBegin}, {1, kBackwardEnd}});
  loop.push_back({1, kOptimizerEnd});
  const StepRecord step = LastOf(2, builder, loop);
  EXPECT_EQ(std::tuple(step.batches, step.tokens), std::tuple(3, 33));
}

TEST(StepBuilder, KeepsASaveApartFromTheValidationBeforeIt) {
  StepBuilder builder;
  const StepRecord step = LastOf(2, builder,
                                 {{0, kDataBegin, 1},
                                  {10, kDataEnd},
                                  {10, kSaveBegin},
                                  {7, kSaveEnd},
                                  {0, kDataBegin},
                                  {1, kDataEnd},
                                  {1, kBackwardBegin},
                                  {1, kBackwardEnd},
                                  {0, kOptimizerEnd}});
  EXPECT_EQ(std::tuple(step.wall, step.pause, step.saves, step.save), std::tuple(10, 20, 1, 7));
}

TEST(StepBuilder, FollowsANewOptimizerWhenTheFirstRetires) {
  StepBuilder builder;
  builder.Add(kOptimizerEnd, 0, 0);
  EXPECT_EQ(LastOf(20, builder, {{2, kOptimizerEnd, 1}}).wall, 2);
}

TEST(StepBuilder, MarksFewGradientsAndAlwaysTheLast) {
  StepBuilder builder;
  builder.SetGradientBytes(std::vector<double>(300, 4));
  std::vector<After> loop = {{1, kBackwardBegin}};
  for (int gradient = 299; gradient >= 0; --gradient) loop.push_back({1, kGradient, 1.0 * gradient});
  loop.insert(loop.end(), {{1, kBackwardEnd}, {1, kOptimizerEnd}});
  LastOf(2, builder, loop);
  EXPECT_LE(builder.marked_gradients().size(), 34);
  EXPECT_EQ(builder.marked_gradients().back(), 0);
}

}  // namespace
}  // namespace paceline
