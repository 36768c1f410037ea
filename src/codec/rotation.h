#ifndef PACELINE_CODEC_ROTATION_H_
#define PACELINE_CODEC_ROTATION_H_

// The wire format at 2 bits and 1. It is C++11, as block.h is.
//
// A block is 256 values of one tensor, padded with zeros; value i is in column i % 8 and row i / 8. It is rotated
// twice, each time by flipping signs and a Hadamard transform, after which it looks Gaussian. Each value then goes to
// the nearest Lloyd-Max level. The scale is the block's squared norm over its inner product with those levels, which
// takes out the bias. This is the idea of DRIVE and EDEN, by Vargaftik and others.
//
// The second rotation is random. Alone it would lose the rest of a block in which one value dominates, every time: 32%
// of the gradient of distilgpt2's embedding. The first rotation spreads such a value out. It is always the same, so a
// sum of several messages undoes it only once.
//
// A segment starts with its seed. A record is the scale as a bfloat16, a byte of signs for each row, and at 2 bits a
// second such plane, which has the opposite sign where the value is at the inner level.

#ifndef __CUDACC_RTC__
#include "codec/block.h"
#endif

namespace paceline {

constexpr int kRotatedValues = 256;
constexpr int kRotatedRows = kRotatedValues / kColumns;
constexpr int kBlocksInRotated = kRotatedValues / kBlockValues;  // Blocks are numbered as block.h's.
constexpr int kSeedBytes = 4;
constexpr float kRotationGain = 1.0F / kRotatedValues;  // With it, the two transforms keep the norm.
// Lloyd-Max has the levels 0.453 and 1.510, and the boundary 0.982, in standard deviations.
constexpr float kInnerLevel = 3;
constexpr float kOuterLevel = 10;
constexpr float kSquaredBoundary = 0.9635F;
// 2^-110. A block with less becomes zeros, so that decoding meets no denormal.
constexpr unsigned kSmallestSquaredNorm = 17 << 23;

PACELINE_SHARED bool IsRotated(long long bits) { return bits <= 2; }
PACELINE_SHARED int RotatedRecordBytes(int bits) { return kScaleBytes + bits * kRotatedRows; }

// Where in a message the record of a segment's block with this index is.
PACELINE_SHARED long long RotatedPlaceOf(const Segment& segment, long long index) {
  return segment.first_byte + kSeedBytes + index * RotatedRecordBytes(static_cast<int>(segment.bits));
}

PACELINE_SHARED void StoreSeed(const Segment& segment, unsigned seed, unsigned char* wire) {
  for (int byte = 0; byte < kSeedBytes; ++byte)
    wire[segment.first_byte + byte] = static_cast<unsigned char>(seed >> 8 * byte);
}

PACELINE_SHARED unsigned LoadSeed(const Segment& segment, const unsigned char* wire) {
  unsigned seed = 0;
  for (int byte = 0; byte < kSeedBytes; ++byte)
    seed |= static_cast<unsigned>(wire[segment.first_byte + byte]) << 8 * byte;
  return seed;
}

// What a block's random signs are drawn from.
PACELINE_SHARED unsigned KeyOf(const Segment& segment, long long index, unsigned seed) {
  return Mix(seed + static_cast<unsigned>(segment.first_block + index * kBlocksInRotated) * 0x9e3779b9U);
}
constexpr unsigned kFixedKey = 1;

// A byte for each of the four rows among which `row` is, with a bit set for each column whose sign flips.
PACELINE_SHARED unsigned FlipsOfFourRows(unsigned key, int row) { return Mix(key + row / 4 * 0x9e3779b9U); }
PACELINE_SHARED unsigned FlipsOf(unsigned key, int row) { return FlipsOfFourRows(key, row) >> row % 4 * 8 & 0xff; }

PACELINE_SHARED float Flip(float value, unsigned flips, int column) {
  return FloatOf(BitsOf(value) ^ (flips >> column & 1) << 31);
}

// False for a block that is all zeros, or that overflows. Its planes are zeros.
PACELINE_SHARED bool HasCodes(float squared_norm) {
  return BitsOf(squared_norm) >= kSmallestSquaredNorm && BitsOf(squared_norm) < kInfinityBits;
}
PACELINE_SHARED unsigned ScaleWithoutCodes(float squared_norm) {
  return BitsOf(squared_norm) < kSmallestSquaredNorm ? 0 : kNanScale;
}
PACELINE_SHARED float SquaredBoundaryOf(float squared_norm) {
  return squared_norm * (kSquaredBoundary / kRotatedValues);
}
PACELINE_SHARED unsigned RotatedScaleOf(float squared_norm, float inner_product) {
  return (BitsOf(squared_norm / inner_product) + 0x8000) >> 16;
}
PACELINE_SHARED float RotatedStepOf(const unsigned char* record, float factor) {
  return FloatOf(static_cast<unsigned>(record[0] | record[1] << 8) << 16) * factor;
}

PACELINE_SHARED float LevelOf(const unsigned char* record, int bits, int row, int column) {
  const unsigned signs = record[kScaleBytes + row];
  if (bits == 1) return Flip(1, signs, column);
  const bool is_inner = ((signs ^ record[kScaleBytes + kRotatedRows + row]) >> column & 1) != 0;
  return Flip(is_inner ? kInnerLevel : kOuterLevel, signs, column);
}

// The order of a transform's stages decides how it rounds. Here the two that meet in the middle are the widest, so that
// vectors can do the other six in registers.
PACELINE_SHARED int StrideOf(int stage, bool ends_wide) { return 1 << (ends_wide ? stage : (stage + 6) % 8); }

PACELINE_SHARED float SumOfColumns(const float* sums) {
  return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

#ifndef __CUDACC_RTC__
// The plain code for a block, which defines every rounding. `index` counts the segment's blocks of 256.
void EncodeRotatedBlock(const Segment& segment, long long index, const void* values, int type, unsigned seed,
                        unsigned char* wire);
void DecodeSumRotatedBlock(const Segment& segment, long long index, const Sources& sources, int type, void* values);
#endif

}  // namespace paceline

#endif  // PACELINE_CODEC_ROTATION_H_
