#include "runtime/exchange_policy.h"

#include <algorithm>
#include <cmath>

#include "base/statistics.h"
#include "codec/block.h"
#include "simulator/exchange_method.h"

namespace paceline {
namespace {

// With an error of half the spread, the codec adds a quarter to the variance that the batch already has.
constexpr double kLargestErrorShare = 0.5;
constexpr double kSafeErrorShare = 0.35;  // A change aims lower, so that it is not undone after the next window.
constexpr double kHopelessErrorShare = 100;
constexpr double kLargeCpuShare = 0.25;  // The codec takes CPU time too, and so saves only a part of it.
constexpr double kWinningRatio = 0.97;
constexpr double kLosingRatio = 1.05;
constexpr int kTrialRounds = 5;
constexpr int kSecondWindowRounds = 12;
constexpr int kWindowRounds = 7;
constexpr int kShortestRest = 16;
constexpr int kLongestRest = 256;

// Takes each round from the rank that waited least: it arrived last, so its wait was all transfer. Returns the median
// of each figure.
RoundSummary TypicalRound(std::span<const RoundSummary> rounds, size_t ranks) {
  const size_t count = rounds.size() / ranks;
  std::vector<RoundSummary> latest(rounds.begin(), rounds.begin() + static_cast<ptrdiff_t>(count));
  for (size_t i = count; i < rounds.size(); ++i) {
    if (rounds[i].exposed < latest[i % count].exposed) latest[i % count] = rounds[i];
  }
  const auto median = [&](auto figure) {
    std::vector<double> values(latest.size());
    std::ranges::transform(latest, values.begin(), figure);
    return Median(values);
  };
  RoundSummary typical;
  for (const auto figure : {&RoundSummary::seconds, &RoundSummary::exposed, &RoundSummary::bytes, &RoundSummary::values,
                            &RoundSummary::small_values, &RoundSummary::burst_bytes}) {
    typical.*figure = median(figure);
  }
  for (int part = 0; part < RoundSummary::kParts; ++part)
    typical.lead[part] = median([part](const RoundSummary& round) { return round.lead[part]; });
  return typical;
}

// Fits the link's rate to the round, and replays it under each method.
Method BestMethod(const Policy& policy, const RoundSummary& round, int fewest_bits) {
  if (!(round.burst_bytes > 0 && round.values > 0)) return policy.method;
  const JobShape shape{policy.hosts, policy.ranks, round.bytes / round.values, round.small_values / round.values};
  Workload workload{.includes_exchange = true};
  RankCycle rank{.work = std::max(round.seconds - round.exposed, round.lead[0])};
  for (int part = 0; part < RoundSummary::kParts; ++part) {
    workload.layout.bytes.push_back(round.burst_bytes / RoundSummary::kParts);
    workload.layout.marked.push_back(part);
    rank.ready.push_back(rank.work - round.lead[part]);
  }
  workload.cycles.push_back(
      {.ranks = {rank}, .exchanges = round.bytes / round.burst_bytes, .measured_seconds = rank.work + round.exposed});
  const Cluster cluster = WithMethod({.ranks = 2, .bucket_bytes = 0}, policy.method, shape);
  return ChooseMethod(workload, FitRate(workload, cluster), shape, fewest_bits);
}

// Empty when there is nothing to go by, as after an overflow.
std::optional<double> ErrorShare(std::span<const ErrorSample> samples, int hosts) {
  ErrorSample sum;
  for (const ErrorSample& sample : samples) sum = {sum.error + sample.error, sum.spread + sample.spread};
  if (!std::isfinite(sum.error + sum.spread) || sum.error <= 0) return std::nullopt;
  // The spread was measured against a result that holds the error too.
  const double variance_of_mean = (sum.spread - sum.error) / (hosts - 1);
  return variance_of_mean > 0 ? std::min(std::sqrt(sum.error / variance_of_mean), kHopelessErrorShare)
                              : kHopelessErrorShare;
}

// The error is proportional to the step between two levels.
int FewestSafeBits(const Policy& policy) {
  if (!IsLossy(policy.method)) return policy.fewest_bits;
  const int bits = BitsOf(policy.method);
  int fewest = kExactBits;
  for (const Method method : kMethods) {
    if (!IsLossy(method)) continue;
    const double share = policy.error_share * Levels(bits) / Levels(BitsOf(method));
    const bool is_safe = BitsOf(method) == bits ? share <= kLargestErrorShare : share <= kSafeErrorShare;
    if (!is_safe) break;
    fewest = BitsOf(method);
  }
  return std::max(fewest, policy.fewest_bits);
}

Policy Rest(Policy policy, Reason reason) {
  policy.reason = reason;
  policy.trial_windows = 0;
  policy.resting_rounds = std::clamp(2 * policy.resting_rounds, kShortestRest, kLongestRest);
  policy.timed_rounds = kWindowRounds;
  return policy;
}

Policy Try(Policy policy, Method method, Reason reason) {
  policy.method = method;
  policy.reason = reason;
  policy.error_share = 0;
  policy.trial_windows = method == Method::kStock ? 0 : 1;
  policy.resting_rounds = 1;
  policy.timed_rounds = kTrialRounds;
  return policy;
}

Policy AddBits(Policy policy, const RoundSummary& round, int fewest_bits) {
  // Exact sums have no error to measure, so no later window could show that compressing is safe again.
  if (fewest_bits == kExactBits) policy.fewest_bits = kExactBits;
  const bool must_still_win = policy.trial_windows > 0 && BitsOf(policy.previous) > fewest_bits;
  policy = Try(policy, BestMethod(policy, round, fewest_bits), Reason::kErrorNearsSpread);
  if (!must_still_win) policy.trial_windows = 0;
  return policy;
}

Policy EndLostTrial(Policy policy) {
  // 33 rules out even the exact method that is not DDP's own.
  policy.fewest_bits = policy.method == Method::kExact ? kExactBits + 1 : BitsOf(policy.previous);
  policy.method = policy.previous;
  policy.error_share = 0;
  return Rest(policy, Reason::kLost);
}

Policy Reconsider(Policy policy, const RoundSummary& round, int fewest_bits) {
  if (policy.is_cpu_bound && policy.method == Method::kStock && round.exposed < kLargeCpuShare * round.seconds)
    return Rest(policy, Reason::kFastLink);
  const Method best = BestMethod(policy, round, fewest_bits);
  const bool stays_exact = !IsLossy(best) && policy.method == Method::kExact;
  if (best == policy.method || stays_exact) {
    if (policy.reason != Reason::kStarting && policy.reason != Reason::kLinkHidesMore)
      return Rest(policy, policy.reason);
    return Rest(policy, policy.compression == Compression::kAuto ? Reason::kHidden : Reason::kNoExactGain);
  }
  if (BitsOf(best) > BitsOf(policy.method)) {
    policy.method = best;
    policy.error_share = 0;
    return Rest(policy, Reason::kLinkHidesMore);
  }
  policy.previous = policy.method;
  policy.previous_seconds = round.seconds;
  return Try(policy, best, Reason::kExposed);
}

std::string Milliseconds(double seconds) { return std::to_string(std::lround(seconds * 1000)) + " ms"; }

}  // namespace

Policy StartPolicy(Compression compression, int hosts, int ranks, double cpu_rate) {
  Policy policy{
      .compression = compression, .hosts = hosts, .ranks = ranks, .is_cpu_bound = cpu_rate >= kCpuBoundBytesPerSecond};
  if (compression == Compression::kNone) {
    policy.fewest_bits = kExactBits;
  } else if (compression != Compression::kAuto) {
    policy.method = static_cast<Method>(compression);
    policy.reason = Reason::kAsked;
  }
  return policy;
}

Policy UpdatePolicy(Policy policy, std::span<const RoundSummary> rounds, std::span<const ErrorSample> errors) {
  const RoundSummary round = TypicalRound(rounds, policy.ranks);

  policy.error_share = ErrorShare(errors, policy.hosts).value_or(policy.error_share);
  if (policy.reason == Reason::kAsked || policy.fewest_bits > kExactBits) return Rest(policy, policy.reason);

  const int fewest_bits = FewestSafeBits(policy);
  if (fewest_bits > BitsOf(policy.method)) return AddBits(policy, round, fewest_bits);
  if (policy.trial_windows == 0) return Reconsider(policy, round, fewest_bits);

  policy.trial_seconds = round.seconds;
  const double ratio = round.seconds / policy.previous_seconds;
  if (ratio < kWinningRatio) return Rest(policy, policy.reason == Reason::kExposed ? Reason::kWon : policy.reason);
  if (ratio > kLosingRatio || policy.trial_windows > 1) return EndLostTrial(policy);
  ++policy.trial_windows;
  policy.timed_rounds = kSecondWindowRounds;
  return policy;
}

std::string Announce(const Policy& policy) {
  const std::string text = "Gradients cross between hosts " + Describe(policy.method) + ", " + ReasonOf(policy);
  if (policy.reason != Reason::kWon) return text + ".";
  return text + ": " + Milliseconds(policy.trial_seconds) + " a step against " + Milliseconds(policy.previous_seconds) +
         ".";
}

std::string ReasonOf(const Policy& policy) {
  switch (policy.reason) {
    case Reason::kStarting: return "while the first steps are measured";
    case Reason::kAsked:
      if (policy.error_share <= kLargestErrorShare) return "as asked";
      return "as asked, though the codec's error nears the gradients' own spread between hosts; more bits would be "
             "safer";
    case Reason::kHidden: return "since backward hides them";
    case Reason::kFastLink: return "since the link is fast and they take little of the step";
    case Reason::kNoExactGain: return "since summing inside each host first would gain little";
    case Reason::kExposed:
      return "on trial, since the link holds up a step of " + Milliseconds(policy.previous_seconds);
    case Reason::kWon: return "since that proved faster";
    case Reason::kLost: return "since fewer bytes did not make the step faster";
    case Reason::kLinkHidesMore: return "since the link now hides more";
    case Reason::kErrorNearsSpread:
      return "since with fewer bits the codec's error neared the gradients' own spread between hosts";
  }
  return "";
}

}  // namespace paceline
