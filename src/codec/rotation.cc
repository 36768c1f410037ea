#include "codec/rotation.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace paceline {
namespace {

using Block = std::array<float, kRotatedValues>;

void Transform(Block& block, bool ends_wide) {
  for (int stage = 0; stage < 8; ++stage) {
    const int stride = StrideOf(stage, ends_wide);
    for (int i = 0; i < kRotatedValues; ++i) {
      if ((i & stride) != 0) continue;
      const float low = block[i];
      block[i] = low + block[i + stride];
      block[i + stride] = low - block[i + stride];
    }
  }
}

void FlipAndScale(Block& block, unsigned key, float gain) {
  for (int i = 0; i < kRotatedValues; ++i) block[i] *= Flip(gain, FlipsOf(key, i / kColumns), i % kColumns);
}

// Neighbouring rows first, and columns last.
float Sum(Block terms) {
  for (int stride = kColumns; stride < kRotatedValues; stride *= 2) {
    for (int row = 0; row < kRotatedValues; row += 2 * stride) {
      for (int i = row; i < row + kColumns; ++i) terms[i] += terms[i + stride];
    }
  }
  return SumOfColumns(terms.data());
}

int CountOf(const Segment& segment, long long index) {
  return static_cast<int>(std::min<long long>(kRotatedValues, segment.values - index * kRotatedValues));
}

}  // namespace

void EncodeRotatedBlock(const Segment& segment, long long index, const void* values, int type, unsigned seed,
                        unsigned char* wire) {
  Block block = {};
  for (int i = 0; i < CountOf(segment, index); ++i)
    block[i] = LoadValue(values, type, segment.first_value + index * kRotatedValues + i);
  FlipAndScale(block, kFixedKey, kRotationGain);
  Transform(block, true);
  FlipAndScale(block, KeyOf(segment, index, seed), 1);
  Transform(block, false);

  Block terms;
  std::ranges::transform(block, terms.begin(), [](float value) { return value * value; });
  const float squared_norm = Sum(terms);
  unsigned char* record = wire + RotatedPlaceOf(segment, index);
  std::fill_n(record, RotatedRecordBytes(static_cast<int>(segment.bits)), 0);
  unsigned scale = ScaleWithoutCodes(squared_norm);
  if (HasCodes(squared_norm)) {
    for (int i = 0; i < kRotatedValues; ++i) {
      const bool is_inner = terms[i] < SquaredBoundaryOf(squared_norm);
      unsigned char* signs = record + kScaleBytes + i / kColumns;
      signs[0] |= (block[i] < 0) << i % kColumns;
      if (segment.bits == 2) signs[kRotatedRows] |= ((block[i] < 0) != is_inner) << i % kColumns;
      terms[i] = std::abs(block[i]) * (segment.bits == 1 ? 1 : is_inner ? kInnerLevel : kOuterLevel);
    }
    scale = RotatedScaleOf(squared_norm, Sum(terms));
  }
  StoreScale(scale, record);
  if (index == 0) StoreSeed(segment, seed, wire);
}

void DecodeSumRotatedBlock(const Segment& segment, long long index, const Sources& sources, int type, void* values) {
  Block sums;
  for (int source = 0; source < sources.count; ++source) {
    const unsigned char* wire = sources.wire + source * sources.stride;
    const unsigned char* record = wire + RotatedPlaceOf(segment, index);
    Block block;
    for (int i = 0; i < kRotatedValues; ++i)
      block[i] = LevelOf(record, static_cast<int>(segment.bits), i / kColumns, i % kColumns);
    Transform(block, true);  // Of small whole numbers, so any order is exact.
    FlipAndScale(block, KeyOf(segment, index, LoadSeed(segment, wire)), RotatedStepOf(record, sources.factor));
    for (int i = 0; i < kRotatedValues; ++i) sums[i] = source == 0 ? block[i] : sums[i] + block[i];
  }
  Transform(sums, false);
  FlipAndScale(sums, kFixedKey, kRotationGain);
  for (int i = 0; i < CountOf(segment, index); ++i)
    StoreValue(sums[i], type, segment.first_value + index * kRotatedValues + i, values);
}

}  // namespace paceline
