#include "runtime/exchange_policy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <vector>

#include "codec/layout.h"
#include "runtime/policy_text.h"

namespace paceline {
namespace {

using enum Method;

// A job with 100 ms of backward in a step of 200, which makes ten buckets evenly.
struct Job {
  double exact_link_seconds;  // For DDP's own exchange.
  int ranks = 2;
  int hosts = 2;
  double noise_share = 0.9;
  double codec_seconds = 0;
  double socket_seconds = 0;  // Of CPU time, for the bytes of DDP's own exchange.
  double lateness = 0;        // Of the last rank, for which the others wait.
  double jitter = 0;
  double drift = 0;  // By this share, each step is slower than the one before.

  RoundSummary Round(Method method, int rank, double factor) const {
    const double share = WireShare(method, {hosts, ranks});
    const double wait = rank + 1 < ranks ? lateness : 0;
    const double difference = (ranks - 1) * noise_share;
    std::vector<BucketTiming> buckets;
    double done = 0;
    for (int i = 0; i < 10; ++i) {
      done = std::max(done, 0.01 * i) + exact_link_seconds * share / 10;
      buckets.push_back({0, 4e6, 1e6, 0, 0.01 * i, done + wait, 1 + difference, difference});
    }
    const double cpu = socket_seconds * share + (IsLossy(method) ? codec_seconds : 0);
    return SummarizeRound(buckets, factor * (0.11 + done + lateness + cpu));
  }
};

class Training {
 public:
  explicit Training(const Job& job, Compression compression = Compression::kAuto, unsigned seed = 0)
      : policy(StartPolicy({compression, job.hosts, job.ranks, job.socket_seconds > 0})), generator_(seed) {}

  // Up to the end of the window that holds the last of these steps.
  Training& Run(const Job& job, int count = 3000) {
    for (const int end = steps + count; steps < end;) RunWindow(job);
    return *this;
  }

  Policy policy;
  int steps = 0;
  int last_change = 0;
  double seconds = 0;
  double trial_seconds = 0;
  std::map<Method, int> steps_under;

 private:
  void RunWindow(const Job& job) {
    std::vector<RoundSummary> rounds(size_t{1} * job.ranks * policy.timed_rounds);
    for (int round = 0; round <= policy.resting_rounds + policy.timed_rounds; ++round, ++steps) {
      const Method method = MethodInRound(policy, round);
      const double factor = std::exp(job.jitter * std::normal_distribution()(generator_) + job.drift * steps);
      const int timed = round - policy.resting_rounds;
      for (int rank = 0; rank < job.ranks && timed >= 0 && timed < policy.timed_rounds; ++rank)
        rounds[rank * policy.timed_rounds + timed] = job.Round(method, rank, factor);
      const double own = job.Round(method, 0, factor).seconds;
      seconds += own;
      trial_seconds += method == policy.method ? 0 : own;
      ++steps_under[method];
    }
    const Method before = policy.method;
    policy = UpdatePolicy(policy, rounds, std::vector<ErrorSample>(job.ranks));
    if (policy.method != before) last_change = steps;
  }

  std::mt19937 generator_;
};

Method Converged(const Job& job, Compression compression = Compression::kAuto) {
  return Training(job, compression).Run(job).policy.method;
}

TEST(Policy, TakesTheMostBitsThatAreAsFastAsAnyWithinThirtySteps) {
  for (const auto& [link, method] :
       {std::pair(0.05, kStock), {0.15, k16Bits}, {0.3, k8Bits}, {0.6, k4Bits}, {1.2, k2Bits}, {4, k1Bit}}) {
    Training training = Training({link}).Run({link}, 25);
    EXPECT_EQ(training.policy.method, method) << link;
    EXPECT_LE(training.last_change, 30) << link;
    const int settled = training.last_change;
    EXPECT_EQ(training.Run({link}, 500).last_change, settled) << link;
  }
  EXPECT_EQ(Training({0.05}).Run({0.05}).policy.reason, Reason::kHidden);
  EXPECT_EQ(Training({0.05}).Run({0.05}).trial_seconds, 0);
}

TEST(Policy, CountsWhatMovingBytesCostsTheCpu) {
  const Job job{.exact_link_seconds = 0.15, .socket_seconds = 0.08};
  EXPECT_LE(BitsOf(Converged(job)), 4);
}

TEST(Policy, DoesNotTakeALateRankForASlowLink) {
  EXPECT_EQ(Converged({.exact_link_seconds = 0.05, .lateness = 0.3}), kStock);
}

TEST(Policy, PrefersSummingInsideHostsToLosingBits) {
  EXPECT_EQ(Converged({0.15, 8}), kExact);
  EXPECT_EQ(Converged({2, 8}, Compression::kNone), kExact);
  EXPECT_EQ(Converged({0.05, 8}, Compression::kNone), kStock);
}

TEST(Policy, UndoesAChangeThatLosesWhicheverWayTheMachineDrifts) {
  for (const double drift : {-0.02, 0.0, 0.02}) {
    const Job job{.exact_link_seconds = 0.3, .codec_seconds = 0.21, .drift = drift};
    const Training training = Training(job).Run(job, 100);
    EXPECT_EQ(training.last_change, 0);
    EXPECT_EQ(training.policy.reason, Reason::kLost);
  }
}

TEST(Policy, SpendsUnderTwoPercentOfANoisyRunOnTrialsAndStaysNearTheFastest) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const Job job{.exact_link_seconds = 0.04 * std::pow(1.13, seed),
                  .codec_seconds = seed % 3 * 0.01,
                  .socket_seconds = seed % 2 * 0.04,
                  .jitter = seed % 5 * 0.02};
    const Training training = Training(job, Compression::kAuto, seed).Run(job, 10000);
    double fastest = HUGE_VAL;
    for (const MethodSpec& spec : kMethods) fastest = std::min(fastest, job.Round(spec.id, 0, 1).seconds);
    EXPECT_LT(training.trial_seconds / training.seconds, 0.02) << seed;
    EXPECT_LT(training.seconds / training.steps, 1.06 * fastest) << seed;
  }
}

TEST(Policy, SeldomGoesBackToMoreBitsThatNoiseMakesLookAsFast) {
  const Job job{.exact_link_seconds = 0.1, .socket_seconds = 0.1, .jitter = 0.08};  // Each bit costs 1.5%.
  int returns = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    Training training(job, Compression::kAuto, seed);
    for (int window = 0; window < 40; ++window) {
      const Method before = training.policy.method;
      returns += BitsOf(training.Run(job, 1).policy.method) > BitsOf(before);
    }
  }
  EXPECT_LE(returns, 15);
}

TEST(Policy, UsesNoWidthWhoseErrorIsLargeBesideTheSpread) {
  for (const auto& [noise_share, method] : {std::pair(0.2, k2Bits), {0.1, k6Bits}, {1e-12, kStock}}) {
    const Job job{.exact_link_seconds = 8, .noise_share = noise_share};
    const Training training = Training(job).Run(job);
    EXPECT_EQ(training.policy.method, method);
    for (const auto& [used, steps] : training.steps_under) EXPECT_GE(BitsOf(used), BitsOf(method));
  }
}

TEST(Policy, CountsTheSecondRoundingAmongMoreHosts) {
  for (const int hosts : {3, 4}) EXPECT_EQ(Converged({8, hosts, hosts}), k2Bits);
}

TEST(Policy, AddsBitsAsTheErrorNearsTheSpreadAndDropsThemAgain) {
  Training training = Training({4}).Run({4});
  EXPECT_NEAR(ErrorShareOf(training.policy, k1Bit), 0.776, 0.001);
  EXPECT_EQ(training.Run({.exact_link_seconds = 4, .noise_share = 0.02}, 600).policy.method, k6Bits);
  EXPECT_EQ(training.policy.reason, Reason::kErrorNearsSpread);
  EXPECT_EQ(training.Run({4}, 300).policy.method, k1Bit);
}

TEST(Policy, IgnoresRoundsThatOverflowed) {
  EXPECT_EQ(Training({4}).Run({4}).Run({.exact_link_seconds = 4, .noise_share = NAN}).policy.method, k1Bit);
}

TEST(Policy, FollowsALinkThatChanges) {
  EXPECT_EQ(Training({0.05}).Run({0.05}).Run({4}, 100).policy.method, k1Bit);
  EXPECT_EQ(Training({0.3}).Run({0.3}).Run({4}, 100).policy.method, k1Bit);
  EXPECT_EQ(Training({8}).Run({8}).Run({0.05}, 200).policy.method, kStock);
}

TEST(Policy, KeepsTheBitsThatWereAskedForButWarns) {
  const Job job{.exact_link_seconds = 0.05, .noise_share = 0.02};
  const Training training = Training(job, Fixed(k4Bits)).Run(job);
  EXPECT_EQ(training.steps_under.at(k4Bits), training.steps);
  EXPECT_NE(ReasonOf(training.policy).find("more bits would be safer"), std::string::npos);
}

TEST(Methods, HaveTheCodecsOwnBits) {
  constexpr int64_t kValues = 1 << 24;
  for (const MethodSpec& spec : kMethods)
    EXPECT_NEAR(8.0 * static_cast<double>(WireBytes(kValues, BitsOf(spec.id))) / kValues, spec.wire_bits, 1e-4);
}

TEST(RoundSummary, CountsTheWaitOfEachBackward) {
  const BucketTiming in_turn[] = {{0, 8, 2, 0, 0, 3}, {1, 4, 1, 0, 5, 6}};
  const BucketTiming together[] = {{0, 8, 2, 0, 0, 3}, {1, 4, 1, 0, 2, 4}};
  EXPECT_EQ(SummarizeRound(in_turn, 9).exposed, 4);
  EXPECT_EQ(SummarizeRound(together, 9).exposed, 2);
}

}  // namespace
}  // namespace paceline
