#include "runtime/round_summary.h"

#include <algorithm>

namespace paceline {
namespace {

void AddBurst(std::span<const BucketTiming> burst, double done, RoundSummary& round) {
  double bytes = 0;
  for (const BucketTiming& bucket : burst) {
    bytes += bucket.bytes;
    round.values += bucket.values;
    round.small_values += bucket.small_values;
  }
  round.bytes += bytes;
  round.exposed += std::max(0.0, done - burst.back().ready);
  if (bytes <= round.burst_bytes) return;
  round.burst_bytes = bytes;
  size_t bucket = 0;
  double ready_bytes = burst[0].bytes;
  for (int part = 0; part < RoundSummary::kParts; ++part) {
    const double middle = bytes * (part + 0.5) / RoundSummary::kParts;
    while (ready_bytes < middle && bucket + 1 < burst.size()) ready_bytes += burst[++bucket].bytes;
    round.lead[part] = burst.back().ready - burst[bucket].ready;
  }
  round.lead.back() = 0;
}

}  // namespace

RoundSummary SummarizeRound(std::span<const BucketTiming> buckets, double seconds) {
  RoundSummary round{.seconds = seconds};
  size_t first = 0;
  double done = 0;
  for (size_t i = 0; i < buckets.size(); ++i) {
    done = std::max(done, buckets[i].done);
    // Another module's buckets are of another backward, unless they were ready while these were still under way.
    const bool ends_burst =
        i + 1 == buckets.size() || (buckets[i + 1].module != buckets[i].module && done <= buckets[i + 1].ready);
    if (!ends_burst) continue;
    AddBurst(buckets.subspan(first, i + 1 - first), done, round);
    first = i + 1;
  }
  return round;
}

}  // namespace paceline
