#ifndef PACELINE_CODEC_BLOCK_H_
#define PACELINE_CODEC_BLOCK_H_

// The wire format from 4 bits up, and the plain code for one block of it. The host's compiler and NVRTC both build this
// file, so it is C++11 with no includes. Both must be told not to fuse multiplications with additions.
//
// A block is 64 values of one tensor, padded with zeros. Its record is a scale, which is a bfloat16 just above the
// largest magnitude, and a code for each value. The code less half its range counts steps of scale / levels, so zero
// stays zero. A value between two steps goes to either at random, with the odds that keep its mean.
//
// Value i is in column i % 8 and row i / 8. A column's codes, lowest row first, make a string of bits that is cut into
// 32-bit words, with 16 bits left over at 6 bits a code. The record holds each column's first word, then each one's
// second, and so on: eight lanes of a vector need no shuffle. All is little-endian.

#ifdef __CUDACC_RTC__
#define PACELINE_SHARED __device__ inline
#else
#define PACELINE_SHARED inline
#endif

namespace paceline {

enum ValueType : int { kFloat32 = 0, kBfloat16 = 1, kFloat16 = 2 };

constexpr int kBlockValues = 64;
constexpr int kColumns = 8;
constexpr int kRows = 8;
constexpr int kScaleBytes = 2;
constexpr int kExactBits = 32;  // Such a record is 64 floats and no scale.
constexpr int kFractionBits = 16;
constexpr unsigned kMagnitudeMask = 0x7fffffff;
constexpr unsigned kInfinityBits = 0x7f800000;
constexpr unsigned kNanScale = 0x7fc0;
constexpr unsigned kNanFloat16 = 0x7e00;
// 2^-96. It keeps the arithmetic clear of overflow and of denormals, which some processors are set to flush.
constexpr unsigned kSmallestScale = 0x0f80;

// On a GPU, each warp takes this many neighbouring blocks.
constexpr int kWarpLanes = 32;
constexpr int kBlocksInWarp = 32;

// A stretch of values whose blocks have the same bits.
struct Segment {
  long long first_block;  // Counted through the message.
  long long first_value;
  long long values;
  long long first_byte;
  long long bits;
};

PACELINE_SHARED unsigned BitsOf(float value) {
#ifdef __CUDACC_RTC__
  return __float_as_uint(value);
#else
  return __builtin_bit_cast(unsigned, value);
#endif
}

PACELINE_SHARED float FloatOf(unsigned bits) {
#ifdef __CUDACC_RTC__
  return __uint_as_float(bits);
#else
  return __builtin_bit_cast(float, bits);
#endif
}

PACELINE_SHARED int RecordBytes(int bits) { return kBlockValues * bits / 8 + (bits == kExactBits ? 0 : kScaleBytes); }
PACELINE_SHARED int Levels(int bits) { return (1 << (bits - 1)) - 1; }

// A block that holds an infinity or a NaN decodes to NaNs, which is how GradScaler hears of an overflow.
PACELINE_SHARED unsigned ScaleOf(unsigned largest_magnitude) {
  // The extra 16 units in the last place keep a rounded product below the top level.
  const unsigned scale = (largest_magnitude + 0xffff + 16) >> 16;
  return scale >= kInfinityBits >> 16 ? kNanScale : scale < kSmallestScale ? kSmallestScale : scale;
}

PACELINE_SHARED void StoreScale(unsigned scale, unsigned char* record) {
  record[0] = static_cast<unsigned char>(scale);
  record[1] = static_cast<unsigned char>(scale >> 8);
}

// Multiplies a value into steps, with kFractionBits below the point.
PACELINE_SHARED float GainOf(unsigned scale, int bits) {
  return static_cast<float>(Levels(bits) << kFractionBits) / FloatOf(scale << 16);
}

PACELINE_SHARED float StepOf(unsigned scale, int bits, float factor) {
  return FloatOf(scale << 16) * (factor / static_cast<float>(Levels(bits)));
}

PACELINE_SHARED unsigned Mix(unsigned x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

// Value i is rounded by the top bits of start + i * stride. These are uniform and pairwise independent, which is all
// that the mean and the variance of the error depend on.
struct Dither {
  unsigned start;
  unsigned stride;
};

PACELINE_SHARED Dither DitherOf(unsigned seed, long long block) {
  const unsigned place = seed + static_cast<unsigned>(block) * 0x9e3779b9U;
  return {Mix(place), Mix(~place)};
}

PACELINE_SHARED unsigned CodeOf(unsigned steps, const Dither& dither, unsigned i, int bits) {
  const unsigned noise = (dither.start + i * dither.stride) >> (32 - kFractionBits);
  return (steps + noise + (1U << (bits - 1 + kFractionBits))) >> kFractionBits;
}

PACELINE_SHARED float LoadValue(const void* values, int type, long long index) {
  if (type == kFloat32) return static_cast<const float*>(values)[index];
  const unsigned half = static_cast<const unsigned short*>(values)[index];
  if (type == kBfloat16) return FloatOf(half << 16);
  const unsigned magnitude = half & 0x7fff;
  const unsigned wide = magnitude < 0x400    ? BitsOf(static_cast<float>(magnitude) * FloatOf(0x33800000))  // 2^-24
                        : magnitude < 0x7c00 ? (magnitude << 13) + (112 << 23)
                                             : (magnitude << 13) | kInfinityBits;
  return FloatOf(wide | (half & 0x8000) << 16);
}

// Rounds to the nearest, and ties to even. All NaNs become one, since processors differ in the rest of their bits.
PACELINE_SHARED void StoreValue(float value, int type, long long index, void* values) {
  const unsigned magnitude = BitsOf(value) & kMagnitudeMask;
  const unsigned sign = (BitsOf(value) >> 16) & 0x8000;
  const bool is_nan = magnitude > kInfinityBits;
  if (type == kFloat32) {
    static_cast<float*>(values)[index] = is_nan ? FloatOf(kNanScale << 16) : value;
    return;
  }
  unsigned half = 0;
  if (type == kBfloat16) {
    half = (magnitude + 0x7fff + ((magnitude >> 16) & 1)) >> 16;
  } else if (magnitude < 113 << 23) {
    half = BitsOf(FloatOf(magnitude) + 0.5F) - BitsOf(0.5F);  // The last place of 0.5 is that of a denormal half.
  } else {
    half = (magnitude - (112 << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    if (half > 0x7c00) half = 0x7c00;
  }
  static_cast<unsigned short*>(values)[index] =
      static_cast<unsigned short>(is_nan ? (type == kBfloat16 ? kNanScale : kNanFloat16) : half | sign);
}

// Where in a record a byte of a column's string of bits is.
PACELINE_SHARED int PlaceOf(int column, int byte, int bits) {
  const int word_bytes = bits == 6 && byte >= 4 ? 2 : 4;
  return kScaleBytes + byte / 4 * 4 * kColumns + column * word_bytes + byte % 4;
}

// Encodes the block with this number in the message. `values` and `wire` are those of the whole message.
PACELINE_SHARED void EncodeBlock(const Segment& segment, long long block, const void* values, int type, unsigned seed,
                                 unsigned char* wire) {
  const int bits = static_cast<int>(segment.bits);
  const long long skipped = (block - segment.first_block) * kBlockValues;
  unsigned char* record = wire + segment.first_byte + (block - segment.first_block) * RecordBytes(bits);
  float loaded[kBlockValues];
  unsigned largest = 0;
  for (int i = 0; i < kBlockValues; ++i) {
    loaded[i] = skipped + i < segment.values ? LoadValue(values, type, segment.first_value + skipped + i) : 0;
    if ((BitsOf(loaded[i]) & kMagnitudeMask) > largest) largest = BitsOf(loaded[i]) & kMagnitudeMask;
  }
  if (bits == kExactBits) {
    for (int byte = 0; byte < 4 * kBlockValues; ++byte)
      record[byte] = static_cast<unsigned char>(BitsOf(loaded[byte / 4]) >> byte % 4 * 8);
    return;
  }

  const unsigned scale = ScaleOf(largest);
  const float gain = GainOf(scale, bits);
  const Dither dither = DitherOf(seed, block);
  StoreScale(scale, record);
  for (int column = 0; column < kColumns; ++column) {
    unsigned pending = 0;
    int written = 0;
    for (int row = 0; row < kRows; ++row) {
      const unsigned i = row * kColumns + column;
      const unsigned steps = scale == kNanScale ? 0 : static_cast<int>(loaded[i] * gain);
      pending |= CodeOf(steps, dither, i, bits) << (row * bits - written * 8);
      for (; (written + 1) * 8 <= (row + 1) * bits; ++written, pending >>= 8)
        record[PlaceOf(column, written, bits)] = static_cast<unsigned char>(pending);
    }
  }
}

PACELINE_SHARED float DecodeValue(const unsigned char* record, int bits, int i, float factor) {
  unsigned word = 0;
  if (bits == kExactBits) {
    for (int byte = 0; byte < 4; ++byte) word |= static_cast<unsigned>(record[4 * i + byte]) << 8 * byte;
    return FloatOf(word) * factor;
  }
  const int first_bit = i / kColumns * bits;
  for (int byte = (first_bit + bits - 1) / 8; byte >= first_bit / 8; --byte)
    word = word << 8 | record[PlaceOf(i % kColumns, byte, bits)];
  const int code = static_cast<int>(word >> first_bit % 8) & ((1 << bits) - 1);
  return static_cast<float>(code - (1 << (bits - 1))) * StepOf(record[0] | record[1] << 8, bits, factor);
}

// Several messages of one layout, `stride` bytes apart. They are multiplied by `factor` and summed in their order.
struct Sources {
  const unsigned char* wire;
  long long stride;
  int count;
  float factor;
};

// Writes value i of the block with this number, unless that is padding.
PACELINE_SHARED void DecodeSumValue(const Segment& segment, long long block, int i, const Sources& sources, int type,
                                    void* values) {
  const int bits = static_cast<int>(segment.bits);
  const long long index = (block - segment.first_block) * kBlockValues + i;
  if (index >= segment.values) return;
  const unsigned char* record = sources.wire + segment.first_byte + (block - segment.first_block) * RecordBytes(bits);
  float sum = DecodeValue(record, bits, i, sources.factor);
  for (int source = 1; source < sources.count; ++source)
    sum += DecodeValue(record + source * sources.stride, bits, i, sources.factor);
  StoreValue(sum, type, segment.first_value + index, values);
}

}  // namespace paceline

#endif  // PACELINE_CODEC_BLOCK_H_
