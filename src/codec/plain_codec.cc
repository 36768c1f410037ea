#include "codec/cpu_codec.h"
#include "codec/rotation.h"

namespace paceline {
namespace {

void Encode(std::span<const Segment> segments, const void* values, ValueType type, unsigned seed, unsigned char* wire) {
  for (const Segment& segment : segments) {
    if (IsRotated(segment.bits)) {
      for (long long index = 0; index * kRotatedValues < segment.values; ++index)
        EncodeRotatedBlock(segment, index, values, type, seed, wire);
    } else {
      for (long long index = 0; index * kBlockValues < segment.values; ++index)
        EncodeBlock(segment, segment.first_block + index, values, type, seed, wire);
    }
  }
}

void DecodeSum(std::span<const Segment> segments, const Sources& sources, ValueType type, void* values) {
  for (const Segment& segment : segments) {
    if (IsRotated(segment.bits)) {
      for (long long index = 0; index * kRotatedValues < segment.values; ++index)
        DecodeSumRotatedBlock(segment, index, sources, type, values);
    } else {
      for (long long i = 0; i < segment.values; ++i)
        DecodeSumValue(segment, segment.first_block + i / kBlockValues, static_cast<int>(i % kBlockValues), sources,
                       type, values);
    }
  }
}

}  // namespace

CpuCodec PlainCodec() { return {"plain", Encode, DecodeSum}; }

}  // namespace paceline
