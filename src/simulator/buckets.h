#pragma once

#include <cstddef>
#include <vector>

#include "model/step_record.h"

namespace paceline {

constexpr double kDefaultBucketBytes = 25 << 20;

struct Bucket {
  double bytes;
  size_t mark;   // Its last gradient lies between this mark and the one before,
  double share;  // this far along, by bytes.
};

// As DDP fills them: in the order of the gradients, each until it has reached its cap.
std::vector<Bucket> MakeBuckets(const GradientLayout& layout, double cap_bytes);
// From the moments of the marked gradients.
double ReadyTime(const std::vector<double>& ready, const Bucket& bucket);

}  // namespace paceline
