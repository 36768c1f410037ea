#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "codec/block.h"

namespace paceline {

// The kernels for one instruction set. All give the same bytes, and none allocates. Decoding is the sum of one source.
struct CpuCodec {
  std::string_view name;
  void (*encode)(std::span<const Segment> segments, const void* values, ValueType type, unsigned seed,
                 unsigned char* wire);
  void (*decode_sum)(std::span<const Segment> segments, const Sources& sources, ValueType type, void* values);
};

// Those that this processor can run, the fastest first.
const std::vector<CpuCodec>& VectorCodecs();

// The code of block.h and rotation.h in a loop: what the others are tested against.
CpuCodec PlainCodec();

}  // namespace paceline
