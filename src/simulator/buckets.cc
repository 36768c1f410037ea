#include "simulator/buckets.h"

#include <cmath>
#include <numeric>

namespace paceline {

constexpr double kFirstBucketBytes = 1 << 20;

std::vector<Bucket> MakeBuckets(const GradientLayout& layout, double cap_bytes) {
  std::vector<double> ends(layout.bytes.size());
  std::partial_sum(layout.bytes.begin(), layout.bytes.end(), ends.begin());
  const auto end_of_mark = [&](size_t mark) { return ends[static_cast<size_t>(layout.marked[mark])]; };
  std::vector<Bucket> buckets;
  double start = 0;
  size_t mark = 0;
  for (size_t i = 0; i < ends.size(); ++i) {
    const double cap = buckets.empty() && cap_bytes == kDefaultBucketBytes ? kFirstBucketBytes : cap_bytes;
    if (ends[i] - start < cap && i + 1 < ends.size()) continue;
    while (layout.marked[mark] < static_cast<double>(i)) ++mark;
    const double span = mark == 0 ? 0 : end_of_mark(mark) - end_of_mark(mark - 1);
    buckets.push_back({ends[i] - start, mark, span > 0 ? (ends[i] - end_of_mark(mark - 1)) / span : 1});
    start = ends[i];
  }
  return buckets;
}

double ReadyTime(const std::vector<double>& ready, const Bucket& bucket) {
  return bucket.mark == 0 ? ready[0] : std::lerp(ready[bucket.mark - 1], ready[bucket.mark], bucket.share);
}

}  // namespace paceline
