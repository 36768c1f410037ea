#pragma once

#include <array>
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
};

// A round is one exchange of each DDP module that trains: in most jobs, a step. A burst is the buckets of one backward.
struct RoundSummary {
  static constexpr int kParts = 16;

  double seconds = 0;
  double exposed = 0;  // From the last bucket of each burst being ready, to its end.
  double bytes = 0;
  double values = 0;
  double small_values = 0;
  // The largest burst, and how long before its last bucket each equal part of its bytes was ready.
  double burst_bytes = 0;
  std::array<double, kParts> lead{};
};

RoundSummary SummarizeRound(std::span<const BucketTiming> buckets, double seconds);

}  // namespace paceline
