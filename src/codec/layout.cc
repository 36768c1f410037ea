#include "codec/layout.h"

#include <algorithm>

#include "codec/rotation.h"

namespace paceline {
namespace {

struct Stretch {
  int64_t values;
  int bits;
};

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

int64_t ValuesInBlock(int bits) { return IsRotated(bits) ? kRotatedValues : kBlockValues; }

// Large tensors differ in scale, so no block spans two. Small ones have no scale, and are joined.
std::vector<Stretch> StretchesOf(std::span<const int64_t> tensor_values, int bits) {
  std::vector<Stretch> stretches;
  for (const int64_t values : tensor_values) {
    const bool is_small = values < kSmallTensorValues;
    if (is_small && !stretches.empty() && stretches.back().bits == kExactBits) {
      stretches.back().values += values;
    } else {
      stretches.push_back({values, is_small ? kExactBits : bits});
    }
  }
  return stretches;
}

}  // namespace

int64_t WireBytes(int64_t values, int bits) {
  const int64_t blocks = DivideUp(values, ValuesInBlock(bits));
  return IsRotated(bits) ? kSeedBytes + blocks * RotatedRecordBytes(bits) : blocks * RecordBytes(bits);
}

std::vector<Shard> CutIntoShards(std::span<const int64_t> tensor_values, int bits, int shards) {
  const std::vector<Stretch> stretches = StretchesOf(tensor_values, bits);
  int64_t total_bytes = 0;
  for (const Stretch& stretch : stretches) total_bytes += WireBytes(stretch.values, stretch.bits);
  const int64_t fair_bytes = DivideUp(total_bytes, shards);

  std::vector<Shard> cut(1);
  const auto start_shard = [&] { cut.push_back({.begin = cut.back().end, .end = cut.back().end}); };
  for (auto [left, stretch_bits] : stretches) {
    const int64_t record_bytes = IsRotated(stretch_bits) ? RotatedRecordBytes(stretch_bits) : RecordBytes(stretch_bits);
    while (left > 0) {
      if (cut.back().wire_bytes >= fair_bytes) start_shard();
      Shard& shard = cut.back();
      const int64_t values =
          std::min(left, DivideUp(fair_bytes - shard.wire_bytes, record_bytes) * ValuesInBlock(stretch_bits));
      shard.segments.push_back({shard.blocks, shard.end - shard.begin, values, shard.wire_bytes, stretch_bits});
      shard.end += values;
      shard.blocks += DivideUp(values, kBlockValues);
      shard.wire_bytes += WireBytes(values, stretch_bits);
      left -= values;
    }
  }
  while (std::ssize(cut) < shards) start_shard();
  return cut;
}

}  // namespace paceline
