// block.h's arithmetic on vectors of columns. Highway includes this file once for each instruction set.

#include <cstring>
#include <type_traits>

#include "codec/cpu_codec.h"

// A block has eight columns, so wider vectors would gain nothing.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_SSE4 | HWY_BASELINE_TARGETS))
#define HWY_TARGET_INCLUDE "codec/vector_codec.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paceline::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kColumns>;
using Words = hn::RebindToUnsigned<Floats>;
using Signed = hn::RebindToSigned<Floats>;
using Halves = hn::Rebind<uint16_t, Floats>;
using FloatVector = hn::Vec<Floats>;
using WordVector = hn::Vec<Words>;

constexpr int kPrefetchBytes = 2048;

template <ValueType kType>
using Stored = std::conditional_t<kType == kFloat32, float, uint16_t>;

HWY_INLINE WordVector Word(unsigned value) { return hn::Set(Words(), value); }
HWY_INLINE WordVector BitsOf(FloatVector value) { return hn::BitCast(Words(), value); }
HWY_INLINE FloatVector FloatsOf(WordVector bits) { return hn::BitCast(Floats(), bits); }
HWY_INLINE FloatVector ToFloats(WordVector whole) { return hn::ConvertTo(Floats(), hn::BitCast(Signed(), whole)); }

// For numbers below 2^31, where the signed comparison is right and is one instruction.
HWY_INLINE auto Below(WordVector a, WordVector b) {
  return hn::RebindMask(Words(), hn::Lt(hn::BitCast(Signed(), a), hn::BitCast(Signed(), b)));
}

template <size_t kBytes>
HWY_INLINE void Prefetch(const void* current) {
  HWY_UNROLL(4)
  for (size_t byte = 0; byte < kBytes; byte += 64)
    __builtin_prefetch(static_cast<const char*>(current) + kPrefetchBytes + byte);
}

// Records are aligned to nothing, so they are read and written as bytes.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadBytes(Tag tag, const unsigned char* bytes) {
#if HWY_TARGET == HWY_SCALAR
  hn::TFromD<Tag> lane;
  std::memcpy(&lane, bytes, sizeof lane);
  return hn::Set(tag, lane);
#else
  return hn::BitCast(tag, hn::LoadU(hn::Repartition<uint8_t, Tag>(), bytes));
#endif
}

template <typename Tag>
HWY_INLINE void StoreBytes(hn::Vec<Tag> vector, Tag /*tag*/, unsigned char* bytes) {
#if HWY_TARGET == HWY_SCALAR
  const hn::TFromD<Tag> lane = hn::GetLane(vector);
  std::memcpy(bytes, &lane, sizeof lane);
#else
  const hn::Repartition<uint8_t, Tag> as_bytes;
  hn::StoreU(hn::BitCast(as_bytes, vector), as_bytes, bytes);
#endif
}

HWY_INLINE hn::Vec<Halves> Narrow(WordVector words) { return hn::DemoteTo(Halves(), hn::BitCast(Signed(), words)); }

// Highway's own conversions of halves lose infinities and truncate on some targets.
template <ValueType kType>
HWY_INLINE FloatVector Load(const Stored<kType>* values) {
  if constexpr (kType == kFloat32) {
    return hn::LoadU(Floats(), values);
  } else {
    const WordVector half = hn::PromoteTo(Words(), hn::LoadU(Halves(), values));
    if constexpr (kType == kBfloat16) return FloatsOf(hn::ShiftLeft<16>(half));
    const WordVector magnitude = hn::And(half, Word(0x7fff));
    const WordVector shifted = hn::ShiftLeft<13>(magnitude);
    const WordVector wide =
        hn::IfThenElse(Below(magnitude, Word(0x400)), BitsOf(hn::Mul(ToFloats(magnitude), hn::Set(Floats(), 0x1p-24F))),
                       hn::IfThenElse(Below(magnitude, Word(0x7c00)), hn::Add(shifted, Word(112 << 23)),
                                      hn::Or(shifted, Word(kInfinityBits))));
    return FloatsOf(hn::Or(wide, hn::ShiftLeft<16>(hn::Xor(half, magnitude))));
  }
}

template <ValueType kType>
HWY_INLINE void Store(FloatVector value, Stored<kType>* values) {
  const WordVector magnitude = hn::And(BitsOf(value), Word(kMagnitudeMask));
  const auto is_nan = Below(Word(kInfinityBits), magnitude);
  if constexpr (kType == kFloat32) {
    hn::StoreU(FloatsOf(hn::IfThenElse(is_nan, Word(kNanScale << 16), BitsOf(value))), Floats(), values);
  } else {
    constexpr int kDropped = kType == kBfloat16 ? 16 : 13;
    const WordVector odd = hn::And(hn::ShiftRight<kDropped>(magnitude), Word(1));
    WordVector half = hn::ShiftRight<kDropped>(hn::Add(hn::Add(magnitude, Word((1 << (kDropped - 1)) - 1)), odd));
    if constexpr (kType == kFloat16) {
      const FloatVector point = hn::Set(Floats(), 0.5F);
      half = hn::IfThenElse(Below(magnitude, Word(113 << 23)),
                            hn::Sub(BitsOf(hn::Add(FloatsOf(magnitude), point)), BitsOf(point)),
                            hn::Min(hn::Sub(half, Word(112 << 10)), Word(0x7c00)));
    }
    half = hn::Or(half, hn::ShiftRight<16>(hn::Xor(BitsOf(value), magnitude)));
    hn::StoreU(Narrow(hn::IfThenElse(is_nan, Word(kType == kBfloat16 ? kNanScale : 0x7e00), half)), Halves(), values);
  }
}

template <int kBits, int kRow = 0>
HWY_INLINE void Pack(const WordVector* codes, WordVector* words) {
  constexpr int kWord = kRow * kBits / 32;
  constexpr int kShift = kRow * kBits % 32;
  words[kWord] = kShift == 0 ? codes[kRow] : hn::Or(words[kWord], hn::ShiftLeft<kShift>(codes[kRow]));
  if constexpr (kShift + kBits > 32) words[kWord + 1] = hn::ShiftRight<32 - kShift>(codes[kRow]);
  if constexpr (kRow + 1 < kRows) Pack<kBits, kRow + 1>(codes, words);
}

template <int kBits, int kRow = 0>
HWY_INLINE void Unpack(const WordVector* words, WordVector* codes) {
  constexpr int kWord = kRow * kBits / 32;
  constexpr int kShift = kRow * kBits % 32;
  WordVector code = hn::ShiftRight<kShift>(words[kWord]);
  if constexpr (kShift + kBits > 32) code = hn::Or(code, hn::ShiftLeft<32 - kShift>(words[kWord + 1]));
  codes[kRow] = hn::And(code, Word((1 << kBits) - 1));
  if constexpr (kRow + 1 < kRows) Unpack<kBits, kRow + 1>(words, codes);
}

template <ValueType kType>
HWY_INLINE unsigned FindScale(const Stored<kType>* values) {
  WordVector largest = Word(0);
  HWY_UNROLL(8)
  for (size_t i = 0; i < kBlockValues; i += hn::Lanes(Floats()))
    largest = hn::Max(largest, hn::And(BitsOf(Load<kType>(values + i)), Word(kMagnitudeMask)));
  return ScaleOf(hn::GetLane(hn::MaxOfLanes(Words(), largest)));
}

template <ValueType kType, int kBits>
HWY_INLINE void EncodeRecord(const Stored<kType>* values, unsigned scale, Dither dither, unsigned char* record) {
  static constexpr Stored<kType> kZeros[kBlockValues] = {};
  const bool is_finite = scale != kNanScale;
  if (!is_finite) values = kZeros;
  const FloatVector gain = hn::Set(Floats(), is_finite ? GainOf(scale, kBits) : 0);
  record[0] = static_cast<unsigned char>(scale);
  record[1] = static_cast<unsigned char>(scale >> 8);
  for (int column = 0; column < kColumns; column += static_cast<int>(hn::Lanes(Floats()))) {
    WordVector noise = hn::Add(Word(dither.start), hn::Mul(hn::Iota(Words(), column), Word(dither.stride)));
    WordVector codes[kRows];
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      const auto steps = hn::ConvertTo(Signed(), hn::Mul(Load<kType>(values + row * kColumns + column), gain));
      const WordVector raised = hn::Add(hn::BitCast(Words(), steps), Word(1U << (kBits - 1 + kFractionBits)));
      codes[row] = hn::ShiftRight<kFractionBits>(hn::Add(raised, hn::ShiftRight<32 - kFractionBits>(noise)));
      noise = hn::Add(noise, Word(kColumns * dither.stride));
    }
    WordVector words[4];
    Pack<kBits>(codes, words);
    HWY_UNROLL(4)
    for (int word = 0; word < kBits / 4; ++word)
      StoreBytes(words[word], Words(), record + PlaceOf(column, 4 * word, kBits));
    if constexpr (kBits == 6) StoreBytes(Narrow(words[1]), Halves(), record + PlaceOf(column, 4, kBits));
  }
}

template <ValueType kType, int kBits>
void EncodeSegment(const Segment segment, const void* all_values, unsigned seed, unsigned char* wire) {
  const Stored<kType>* values = static_cast<const Stored<kType>*>(all_values) + segment.first_value;
  unsigned char* record = wire + segment.first_byte;
  const long long whole_blocks = segment.values / kBlockValues;
  if constexpr (kBits == kExactBits) {
    for (long long i = 0; i < whole_blocks * kBlockValues; i += static_cast<long long>(hn::Lanes(Floats())))
      StoreBytes(Load<kType>(values + i), Floats(), record + 4 * i);
  } else if (whole_blocks > 0) {
    // A scale is the end of a long chain of instructions, so it is found one block ahead.
    unsigned scale = FindScale<kType>(values);
    for (long long block = 0; block < whole_blocks; ++block, values += kBlockValues, record += RecordBytes(kBits)) {
      Prefetch<kBlockValues * sizeof *values>(values);
      const unsigned next_scale = block + 1 < whole_blocks ? FindScale<kType>(values + kBlockValues) : 0;
      EncodeRecord<kType, kBits>(values, scale, DitherOf(seed, segment.first_block + block), record);
      scale = next_scale;
    }
  }
  if (segment.values % kBlockValues != 0)
    EncodeBlock(segment, segment.first_block + whole_blocks, all_values, kType, seed, wire);
}

// The rows of the columns from `column` on.
template <int kBits>
HWY_INLINE void DecodeColumns(const unsigned char* record, int column, float factor, FloatVector* rows) {
  if constexpr (kBits == kExactBits) {
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      const int byte = 4 * (row * kColumns + column);
      rows[row] = hn::Mul(LoadBytes(Floats(), record + byte), hn::Set(Floats(), factor));
    }
  } else {
    WordVector words[4];
    HWY_UNROLL(4)
    for (int word = 0; word < kBits / 4; ++word)
      words[word] = LoadBytes(Words(), record + PlaceOf(column, 4 * word, kBits));
    if constexpr (kBits == 6)
      words[1] = hn::PromoteTo(Words(), LoadBytes(Halves(), record + PlaceOf(column, 4, kBits)));
    WordVector codes[kRows];
    Unpack<kBits>(words, codes);
    const FloatVector step = hn::Set(Floats(), StepOf(record[0] | record[1] << 8, kBits, factor));
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row)
      rows[row] = hn::Mul(ToFloats(hn::Sub(codes[row], Word(1 << (kBits - 1)))), step);
  }
}

template <ValueType kType, int kBits>
void DecodeSumSegment(const Segment segment, const Sources sources, void* all_values) {
  Stored<kType>* values = static_cast<Stored<kType>*>(all_values) + segment.first_value;
  const unsigned char* record = sources.wire + segment.first_byte;
  const long long whole_blocks = segment.values / kBlockValues;
  for (long long block = 0; block < whole_blocks; ++block, values += kBlockValues, record += RecordBytes(kBits)) {
    Prefetch<kBlockValues * sizeof *values>(values);
    for (int source = 0; source < sources.count; ++source)
      Prefetch<kBlockValues * kBits / 8>(record + source * sources.stride);
    for (int column = 0; column < kColumns; column += static_cast<int>(hn::Lanes(Floats()))) {
      FloatVector sums[kRows];
      DecodeColumns<kBits>(record, column, sources.factor, sums);
      for (int source = 1; source < sources.count; ++source) {
        FloatVector rows[kRows];
        DecodeColumns<kBits>(record + source * sources.stride, column, sources.factor, rows);
        HWY_UNROLL(8)
        for (int row = 0; row < kRows; ++row) sums[row] = hn::Add(sums[row], rows[row]);
      }
      HWY_UNROLL(8)
      for (int row = 0; row < kRows; ++row) Store<kType>(sums[row], values + row * kColumns + column);
    }
  }
  for (int i = 0; i < segment.values % kBlockValues; ++i)
    DecodeSumValue(segment, segment.first_block + whole_blocks, i, sources, kType, all_values);
}

struct SegmentKernels {
  void (*encode)(Segment, const void*, unsigned, unsigned char*);
  void (*decode_sum)(Segment, Sources, void*);
};

template <ValueType kType>
SegmentKernels KernelsFor(long long bits) {
  switch (bits) {
    case 4: return {EncodeSegment<kType, 4>, DecodeSumSegment<kType, 4>};
    case 6: return {EncodeSegment<kType, 6>, DecodeSumSegment<kType, 6>};
    case 8: return {EncodeSegment<kType, 8>, DecodeSumSegment<kType, 8>};
    case 16: return {EncodeSegment<kType, 16>, DecodeSumSegment<kType, 16>};
    default: return {EncodeSegment<kType, kExactBits>, DecodeSumSegment<kType, kExactBits>};
  }
}

SegmentKernels KernelsFor(ValueType type, long long bits) {
  if (type == kFloat32) return KernelsFor<kFloat32>(bits);
  return type == kBfloat16 ? KernelsFor<kBfloat16>(bits) : KernelsFor<kFloat16>(bits);
}

void Encode(std::span<const Segment> segments, const void* values, ValueType type, unsigned seed, unsigned char* wire) {
  for (const Segment& segment : segments) KernelsFor(type, segment.bits).encode(segment, values, seed, wire);
}

void DecodeSum(std::span<const Segment> segments, const Sources& sources, ValueType type, void* values) {
  for (const Segment& segment : segments) KernelsFor(type, segment.bits).decode_sum(segment, sources, values);
}

}  // namespace
}  // namespace paceline::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paceline {

// Highway's dispatcher is in its shared library, which the library in the training process must not need.
const std::vector<CpuCodec>& VectorCodecs() {
  static const std::vector<CpuCodec> codecs = [] {
    std::vector<CpuCodec> usable;
#if HWY_TARGETS & HWY_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma"))
      usable.push_back({"AVX2", N_AVX2::Encode, N_AVX2::DecodeSum});
#endif
#if HWY_TARGETS & HWY_SSE4
    if (__builtin_cpu_supports("sse4.2")) usable.push_back({"SSE4", N_SSE4::Encode, N_SSE4::DecodeSum});
#endif
    usable.push_back({"baseline", HWY_STATIC_DISPATCH(Encode), HWY_STATIC_DISPATCH(DecodeSum)});
    return usable;
  }();
  return codecs;
}

}  // namespace paceline
#endif
