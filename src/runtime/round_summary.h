#pragma once

#include <array>
#include <optional>
#include <span>

namespace paceline {

// One bucket as a rank saw it. Times are seconds from the start of its round.
struct BucketTiming {
  double module;  // Its DDP module's number.
  double bytes;
  double values;
  double small_values;
  double ready;
  double done;
  // Over its large tensors: the rank's own gradient times itself, and times its difference from the result.
  double own_square = 0;
  double own_difference = 0;
};

// A round is one exchange of each DDP module that trains: in most jobs, a step. A burst is the buckets of one backward.
struct RoundSummary {
  static constexpr int kParts = 16;

  double seconds = 0;
  double exposed = 0;  // From the last bucket of each burst being ready, to its end.
  double bytes = 0;
  double values = 0;
  double small_values = 0;
  double own_square = 0;
  double own_difference = 0;
  // The largest burst, and how long before its last bucket each equal part of its bytes was ready.
  double burst_bytes = 0;
  std::array<double, kParts> lead{};
};

RoundSummary SummarizeRound(std::span<const BucketTiming> buckets, double seconds);

// What the ranks' summaries say of one round together. Its length and the products are means. The rest is
// from the rank that waited least: it arrived last, so its wait was all transfer.
RoundSummary MergeRanks(std::span<const RoundSummary> ranks);

// The median of each time and size.
RoundSummary TypicalRound(std::span<const RoundSummary> rounds);

// As ErrorShare takes it: the median over merged rounds. Empty when there is nothing to go by, as after overflows.
std::optional<double> NoiseShareOf(std::span<const RoundSummary> rounds, int ranks);

}  // namespace paceline
