#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codec/block.h"

namespace paceline {

// Tensors below this size, such as biases and norms, cross exactly: they are sensitive, and a sliver of the bytes.
constexpr int64_t kSmallTensorValues = 4096;

// A stretch of a bucket that travels as one message. Its segments count values from `begin`.
struct Shard {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t blocks = 0;
  int64_t wire_bytes = 0;
  std::vector<Segment> segments;
};

// Of one segment.
int64_t WireBytes(int64_t values, int bits);

// Cuts a bucket of tensors with these sizes into shards of nearly equal bytes on the wire. Some may be empty.
std::vector<Shard> CutIntoShards(std::span<const int64_t> tensor_values, int bits, int shards);

}  // namespace paceline
