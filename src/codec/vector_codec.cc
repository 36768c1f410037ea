// The codec on vectors. Highway includes this file once for each instruction set.

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>

#include "codec/cpu_codec.h"
#include "codec/rotation.h"

// A block has eight columns, so wider vectors would gain nothing.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_SSE4 | HWY_BASELINE_TARGETS))
#define HWY_TARGET_INCLUDE "codec/vector_codec.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paceline::HWY_NAMESPACE {
namespace {

#include "codec/vector_values-inl.h"
// These need the one above.
#include "codec/vector_block-inl.h"
#include "codec/vector_rotation-inl.h"

struct SegmentKernels {
  void (*encode)(Segment, const void*, unsigned, unsigned char*);
  void (*decode_sum)(Segment, Sources, void*);
};

template <ValueType kType>
SegmentKernels KernelsFor(long long bits) {
  switch (bits) {
    case 1: return {EncodeRotatedSegment<kType, 1>, DecodeSumRotatedSegment<kType, 1>};
    case 2: return {EncodeRotatedSegment<kType, 2>, DecodeSumRotatedSegment<kType, 2>};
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
