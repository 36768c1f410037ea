#include "runtime/round_summary.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/statistics.h"

namespace paceline {
namespace {

void AddBurst(std::span<const BucketTiming> burst, double done, RoundSummary& round) {
  double bytes = 0;
  for (const BucketTiming& bucket : burst) {
    bytes += bucket.bytes;
    round.values += bucket.values;
    round.small_values += bucket.small_values;
    round.own_square += bucket.own_square;
    round.own_difference += bucket.own_difference;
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

RoundSummary MergeRanks(std::span<const RoundSummary> ranks) {
  RoundSummary merged = std::ranges::min(ranks, {}, &RoundSummary::exposed);
  for (const auto figure : {&RoundSummary::seconds, &RoundSummary::own_square, &RoundSummary::own_difference}) {
    merged.*figure = 0;
    for (const RoundSummary& rank : ranks) merged.*figure += rank.*figure / static_cast<double>(ranks.size());
  }
  return merged;
}

RoundSummary TypicalRound(std::span<const RoundSummary> rounds) {
  const auto median = [&](auto figure) {
    std::vector<double> values(rounds.size());
    std::ranges::transform(rounds, values.begin(), figure);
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

// A codec's error has no part along the ranks' own gradients, so it drops out of both products.
std::optional<double> NoiseShareOf(std::span<const RoundSummary> rounds, int ranks) {
  std::vector<double> shares;
  for (const RoundSummary& round : rounds) {
    const double share = round.own_difference / (ranks - 1) / (round.own_square - round.own_difference);
    if (std::isfinite(share)) shares.push_back(std::clamp(share, 0.0, 1.0));
  }
  return shares.empty() ? std::nullopt : std::optional(Median(shares));
}

}  // namespace paceline
