// The CUDA kernels. NVRTC compiles them at run time, after the text of block.h.

namespace paceline {

PACELINE_SHARED const Segment& SegmentOf(const Segment* segments, long long count, long long block) {
  long long low = 0;
  for (long long high = count; high - low > 1;) {
    const long long middle = (low + high) / 2;
    (segments[middle].first_block <= block ? low : high) = middle;
  }
  return segments[low];
}

PACELINE_SHARED long long ThreadNumber() { return static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x; }

// One thread for each block of values.
extern "C" __global__ void paceline_encode_kernel(const Segment* segments, long long count, long long blocks,
                                                  const void* values, int type, unsigned seed, unsigned char* wire) {
  const long long block = ThreadNumber();
  if (block < blocks) EncodeBlock(SegmentOf(segments, count, block), block, values, type, seed, wire);
}

// One thread for each value.
extern "C" __global__ void paceline_decode_sum_kernel(const Segment* segments, long long count, long long blocks,
                                                      Sources sources, int type, void* values) {
  const long long block = ThreadNumber() / kBlockValues;
  const int i = static_cast<int>(ThreadNumber() % kBlockValues);
  if (block < blocks) DecodeSumValue(SegmentOf(segments, count, block), block, i, sources, type, values);
}

}  // namespace paceline
