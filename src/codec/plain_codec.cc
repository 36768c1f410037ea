#include "codec/cpu_codec.h"

namespace paceline {
namespace {

template <typename Visit>
void ForEachBlock(std::span<const Segment> segments, Visit visit) {
  for (const Segment& segment : segments) {
    for (long long block = 0; block * kBlockValues < segment.values; ++block)
      visit(segment, segment.first_block + block);
  }
}

void Encode(std::span<const Segment> segments, const void* values, ValueType type, unsigned seed, unsigned char* wire) {
  ForEachBlock(segments,
               [&](const Segment& segment, long long block) { EncodeBlock(segment, block, values, type, seed, wire); });
}

void DecodeSum(std::span<const Segment> segments, const Sources& sources, ValueType type, void* values) {
  ForEachBlock(segments, [&](const Segment& segment, long long block) {
    for (int i = 0; i < kBlockValues; ++i) DecodeSumValue(segment, block, i, sources, type, values);
  });
}

}  // namespace

CpuCodec PlainCodec() { return {"plain", Encode, DecodeSum}; }

}  // namespace paceline
