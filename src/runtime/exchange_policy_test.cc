#include "runtime/exchange_policy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "codec/block.h"
#include "simulator/exchange_method.h"

namespace paceline {
namespace {

// A job with 100 ms of backward in a step of 200, which makes ten buckets evenly.
struct Job {
  double exact_link_seconds;  // For DDP's own exchange.
  int ranks = 2;
  double error_at_4_bits = 0.2;
  double codec_seconds = 0;
  double lateness = 0;  // Of the last rank, for which the others wait.

  Policy Step(const Policy& policy) const {
    const double each = exact_link_seconds * WireShare(policy.method, {2, ranks}) / 10;
    std::vector<RoundSummary> rounds;
    for (int rank = 0; rank < ranks; ++rank) {
      const double wait = rank + 1 < ranks ? lateness : 0;
      std::vector<BucketTiming> buckets;
      double done = 0;
      for (int i = 0; i < 10; ++i) {
        done = std::max(done, 0.01 * i) + each;
        buckets.push_back({0, 4e6, 1e6, 0, 0.01 * i, done + wait});
      }
      const double seconds = 0.11 + done + lateness + (IsLossy(policy.method) ? codec_seconds : 0);
      rounds.insert(rounds.end(), policy.timed_rounds, SummarizeRound(buckets, seconds));
    }
    std::vector<ErrorSample> errors(ranks);
    if (IsLossy(policy.method)) {
      const double error = std::pow(error_at_4_bits * Levels(4) / Levels(BitsOf(policy.method)), 2);
      errors[0] = {error, 1 + error};
    }
    return UpdatePolicy(policy, rounds, errors);
  }

  Policy Converge(Policy policy) const {
    for (int window = 0; window < 8; ++window) policy = Step(policy);
    EXPECT_EQ(Step(policy).method, policy.method);
    return policy;
  }
  Policy Converge(Compression compression = Compression::kAuto) const {
    return Converge(StartPolicy(compression, 2, ranks));
  }
};

TEST(Policy, TakesTheMostBitsThatTheLinkHides) {
  EXPECT_EQ(Job{0.05}.Converge().method, Method::kStock);
  EXPECT_EQ(Job{0.05}.Converge().reason, Reason::kHidden);
  EXPECT_EQ(Job{0.15}.Converge().method, Method::k16Bits);
  EXPECT_EQ(Job{0.3}.Converge().method, Method::k8Bits);
  EXPECT_EQ(Job{0.5}.Converge().method, Method::k6Bits);
  EXPECT_EQ(Job{2}.Converge().method, Method::k4Bits);
}

TEST(Policy, AsksMoreOfLossWhereCpusAndNotTheLinkSetTheRate) {
  const Policy start = StartPolicy(Compression::kAuto, 2, 2, 1e9);
  EXPECT_EQ(Job{0.15}.Converge(start).method, Method::kStock);
  EXPECT_EQ(Job{0.3}.Converge(start).method, Method::k8Bits);
}

TEST(Policy, DoesNotTakeALateRankForASlowLink) {
  EXPECT_EQ((Job{.exact_link_seconds = 0.05, .lateness = 0.3}.Converge().method), Method::kStock);
}

TEST(Policy, PrefersSummingInsideHostsToLosingBits) {
  EXPECT_EQ((Job{0.15, 8}.Converge().method), Method::kExact);
  EXPECT_EQ((Job{2, 8}.Converge(Compression::kNone).method), Method::kExact);
  EXPECT_EQ((Job{0.05, 8}.Converge(Compression::kNone).method), Method::kStock);
}

TEST(Policy, GoesBackToExactWhenItDoesNotWin) {
  for (const double codec_seconds : {0.21, 0.5}) {
    const Policy policy = Job{.exact_link_seconds = 0.3, .codec_seconds = codec_seconds}.Converge();
    EXPECT_EQ(policy.method, Method::kStock);
    EXPECT_EQ(policy.reason, Reason::kLost);
  }
}

TEST(Policy, AddsBitsAsTheErrorNearsTheSpread) {
  const Policy early = Job{2}.Converge();
  EXPECT_NEAR(early.error_share, 0.2, 1e-6);
  const Policy late = Job{.exact_link_seconds = 2, .error_at_4_bits = 0.8}.Converge(early);
  EXPECT_EQ(late.method, Method::k6Bits);
  EXPECT_EQ(late.reason, Reason::kErrorNearsSpread);
  EXPECT_FALSE(IsLossy(Job{.exact_link_seconds = 2, .error_at_4_bits = 1e6}.Converge().method));
}

TEST(Policy, IgnoresARoundThatOverflowed) {
  EXPECT_EQ((Job{.exact_link_seconds = 2, .error_at_4_bits = NAN}.Converge().method), Method::k4Bits);
}

TEST(Policy, FollowsALinkThatChanges) {
  EXPECT_EQ(Job{2}.Converge(Job{0.05}.Converge()).method, Method::k4Bits);
  EXPECT_EQ(Job{0.05}.Converge(Job{2}.Converge()).method, Method::kStock);
}

TEST(Policy, KeepsTheBitsThatWereAskedForButWarns) {
  const Policy policy = Job{.exact_link_seconds = 0.05, .error_at_4_bits = 0.8}.Converge(Compression::k4Bits);
  EXPECT_EQ(policy.method, Method::k4Bits);
  EXPECT_NE(ReasonOf(policy).find("more bits would be safer"), std::string::npos);
}

TEST(RoundSummary, CountsTheWaitOfEachBackward) {
  const BucketTiming in_turn[] = {{0, 8, 2, 0, 0, 3}, {1, 4, 1, 0, 5, 6}};
  const BucketTiming together[] = {{0, 8, 2, 0, 0, 3}, {1, 4, 1, 0, 2, 4}};
  EXPECT_EQ(SummarizeRound(in_turn, 9).exposed, 4);
  EXPECT_EQ(SummarizeRound(together, 9).exposed, 2);
}

}  // namespace
}  // namespace paceline
