#include "simulator/shard_plan.h"

#include <gtest/gtest.h>

namespace paceline {
namespace {

constexpr double kGigabit = 1e9 / 8;

TEST(ShardPlan, LeavesAFastLinkAloneUnlessBitsAreAskedFor) {
  ShardSetUp set_up{.link_bytes_per_second = 100 * kGigabit};
  EXPECT_EQ(PlanShards(set_up).gradients, Method::kStock);
  set_up.compression = Compression::kAuto;
  EXPECT_EQ(PlanShards(set_up).gradients, Method::kStock);
  set_up.compression = Fixed(Method::k1Bit);
  EXPECT_EQ(PlanShards(set_up).gradients, Method::k1Bit);
  EXPECT_EQ(PlanShards(set_up).weight_changes, Method::k4Bits);
  EXPECT_EQ(PlanShards({.link_bytes_per_second = 10 * kGigabit}).gradients, Method::kExact);
}

TEST(ShardPlan, SharesAHostsBudgetAmongItsRanks) {
  ShardSetUp set_up{.ranks_per_host = 4, .link_bytes_per_second = kGigabit, .free_host_bytes = 120e9};
  EXPECT_DOUBLE_EQ(PlanShards(set_up).budget_bytes, 10e9);
  set_up.allowed_host_bytes = 80e9;
  EXPECT_DOUBLE_EQ(PlanShards(set_up).budget_bytes, 20e9);
  set_up.allowed_host_bytes = 1e12;
  EXPECT_DOUBLE_EQ(PlanShards(set_up).budget_bytes, 30e9);
}

TEST(ShardPlan, SendsHalfOfTheTrainedWeightsAndGradientsFromEachOfTwoHosts) {
  const ShardedModel model{7e9, 2, 2};
  EXPECT_DOUBLE_EQ(LinkBytes({Method::kExact, Method::kExact}, model, 2), 14e9);
  EXPECT_NEAR(LinkBytes({Method::k4Bits, Method::k4Bits}, model, 2), 3.7e9, 0.05e9);
  EXPECT_DOUBLE_EQ(LinkBytes({Method::k16Bits, Method::k16Bits}, model, 2), 14e9);
}

}  // namespace
}  // namespace paceline
