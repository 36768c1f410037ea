// The CUDA kernels. NVRTC compiles them at run time, after the files that cmake/codec.cmake lists, and they give
// the bytes of the plain code.
//
// A warp takes kBlocksInWarp blocks, four at a time, so that each lane moves a row of eight values in vectors. Shuffles
// then give it a column, whose codes it packs alone. Where a tensor is not aligned in its bucket, lanes move their
// columns directly, which also coalesces. Records are aligned to 16 bits, and move in such pieces.

namespace paceline {

constexpr int kEncodeDepth = 2;  // Blocks whose loads a lane has under way at once.
constexpr int kSideBySide = kWarpLanes / kColumns;

// Those blocks of one segment that fall to one warp.
struct Tile {
  long long first_block;
  long long first_value;
  long long first_byte;
  int blocks;
  int values;
  int bits;
};

// Of the first value in this lane's row or column, when the warp takes the blocks from `first_block` on.
PACELINE_SHARED int IndexOfLane(int first_block, bool by_rows) {
  return (first_block + Lane() / kColumns) * kBlockValues + Lane() % kColumns * (by_rows ? kColumns : 1);
}

struct Encoder {
  const void* values;
  int type;
  unsigned seed;
  unsigned char* wire;

  template <int kType>
  PACELINE_SHARED void Rotated(const Segment& segment, long long index) const {
    EncodeRotatedInWarp<kType>(segment, index, values, seed, wire);
  }

  PACELINE_SHARED void Exact(const Tile& tile) const {
    unsigned short* pieces = reinterpret_cast<unsigned short*>(wire + tile.first_byte);
    for (int i = Lane(); i < tile.blocks * kBlockValues; i += kWarpLanes) {
      const unsigned word = i < tile.values ? BitsOf(LoadValue(values, type, tile.first_value + i)) : 0;
      pieces[2 * i] = static_cast<unsigned short>(word);
      pieces[2 * i + 1] = static_cast<unsigned short>(word >> 16);
    }
  }

  // Loads come first, to have many under way at once.
  template <int kType, int kBits>
  PACELINE_SHARED void Coded(const Tile& tile) const {
    const char* start = static_cast<const char*>(values) + tile.first_value * BytesOf(kType);
    const bool by_rows = IsVector(start, kColumns);
    for (int first = 0; first < tile.blocks; first += kSideBySide * kEncodeDepth) {
      Row loaded[kEncodeDepth];
      PACELINE_UNROLL
      for (int turn = 0; turn < kEncodeDepth; ++turn) {
        const int index = IndexOfLane(first + turn * kSideBySide, by_rows);
        if (by_rows) {
          LoadRow<kType>(start + index * BytesOf(kType), tile.values - index, loaded[turn]);
          continue;
        }
        PACELINE_UNROLL
        for (int row = 0; row < kRows; ++row)
          loaded[turn][row] = index + row * kColumns < tile.values ? Load<kType>(start, index + row * kColumns) : 0;
      }
      PACELINE_UNROLL
      for (int turn = 0; turn < kEncodeDepth; ++turn) {
        if (by_rows) Transpose(loaded[turn]);
        Column<kBits>(tile, first + turn * kSideBySide + Lane() / kColumns, loaded[turn]);
      }
    }
  }

  template <int kBits>
  PACELINE_SHARED void Column(const Tile& tile, int block, const float (&loaded)[kRows]) const {
    const int column = Lane() % kColumns;
    unsigned largest = 0;
    PACELINE_UNROLL
    for (int row = 0; row < kRows; ++row) largest = max(largest, BitsOf(loaded[row]) & kMagnitudeMask);
    PACELINE_UNROLL
    for (int bit = 1; bit < kColumns; bit *= 2) largest = max(largest, __shfl_xor_sync(kAllLanes, largest, bit));
    if (block >= tile.blocks) return;

    const unsigned scale = ScaleOf(largest);
    const float gain = GainOf(scale, kBits);
    const Dither dither = DitherOf(seed, tile.first_block + block);
    unsigned char* record = wire + tile.first_byte + block * RecordBytes(kBits);
    if (column == 0) *reinterpret_cast<unsigned short*>(record) = static_cast<unsigned short>(scale);
    unsigned pending = 0;
    PACELINE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      // A NaN converts to 0, as the format asks of a block that has no finite scale.
      pending |= CodeOf(__float2int_rz(loaded[row] * gain), dither, row * kColumns + column, kBits) << row * kBits % 16;
      if ((row + 1) * kBits / 16 == row * kBits / 16) continue;
      *reinterpret_cast<unsigned short*>(record + PlaceOf(column, row * kBits / 16 * 2, kBits)) =
          static_cast<unsigned short>(pending);
      pending >>= 16;
    }
  }
};

struct Decoder {
  Sources sources;
  int type;
  void* values;

  template <int kType>
  PACELINE_SHARED void Rotated(const Segment& segment, long long index) const {
    DecodeSumRotatedInWarp<kType>(segment, index, sources, values);
  }

  PACELINE_SHARED void Exact(const Tile& tile) const {
    const Segment alone = {0, tile.first_value, tile.values, tile.first_byte, kExactBits};
    for (int i = Lane(); i < tile.values; i += kWarpLanes)
      DecodeSumValue(alone, i / kBlockValues, i % kBlockValues, sources, type, values);
  }

  template <int kType, int kBits>
  PACELINE_SHARED void Coded(const Tile& tile) const {
    char* start = static_cast<char*>(values) + tile.first_value * BytesOf(kType);
    const bool by_rows = IsVector(start, kColumns);
    for (int first = 0; first < tile.blocks; first += kSideBySide) {
      // A lane beyond the last block repeats that one, since a shuffle needs all lanes. It stores nothing.
      const int block = min(first + Lane() / kColumns, tile.blocks - 1);
      const unsigned char* record = sources.wire + tile.first_byte + block * RecordBytes(kBits);
      Row sums;
      PACELINE_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row] = -0.0F;  // Adding to it changes no number, and no zero's sign.
      PACELINE_UNROLL_TWO
      for (int source = 0; source < sources.count; ++source) AddColumn<kBits>(record + source * sources.stride, sums);

      const int index = IndexOfLane(first, by_rows);
      if (by_rows) {
        Transpose(sums);
        StoreRow<kType>(sums, tile.values - index, start + index * BytesOf(kType));
        continue;
      }
      PACELINE_UNROLL
      for (int row = 0; row < kRows; ++row) {
        if (index + row * kColumns < tile.values) Store<kType>(sums[row], index + row * kColumns, start);
      }
    }
  }

  template <int kBits>
  PACELINE_SHARED void AddColumn(const unsigned char* record, Row& sums) const {
    const int column = Lane() % kColumns;
    const float step = StepOf(*reinterpret_cast<const unsigned short*>(record), kBits, sources.factor);
    unsigned long long codes = 0;
    if (kBits < 16) {
      PACELINE_UNROLL
      for (int byte = 0; byte < kBits; byte += 2) codes |= Piece(record, column, byte, kBits) << byte * 8 % 64;
    }
    PACELINE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const unsigned long long code =
          kBits < 16 ? codes >> row * kBits % 64 & ((1 << kBits) - 1) : Piece(record, column, 2 * row, kBits);
      // The last place of 2^23 is 1, so this converts the code without the GPU's slower unit for conversions.
      const float shifted = FloatOf(BitsOf(8388608.0F) | static_cast<unsigned>(code));
      sums[row] += (shifted - (8388608.0F + (1 << (kBits - 1)))) * step;
    }
  }

  static PACELINE_SHARED unsigned long long Piece(const unsigned char* record, int column, int byte, int bits) {
    return *reinterpret_cast<const unsigned short*>(record + PlaceOf(column, byte, bits));
  }
};

template <int kType, typename Work>
PACELINE_SHARED void RunCoded(const Work& work, const Segment& segment, const Tile& tile) {
  if (IsRotated(tile.bits)) {
    // A rotated block falls to the warp that has its first values.
    const long long skipped = tile.first_block - segment.first_block;
    for (long long index = (skipped + kBlocksInRotated - 1) / kBlocksInRotated;
         index * kBlocksInRotated < skipped + tile.blocks; ++index)
      work.template Rotated<kType>(segment, index);
  }
  if (tile.bits == 4) work.template Coded<kType, 4>(tile);
  if (tile.bits == 6) work.template Coded<kType, 6>(tile);
  if (tile.bits == 8) work.template Coded<kType, 8>(tile);
  if (tile.bits == 16) work.template Coded<kType, 16>(tile);
}

// All lanes of a warp take the same path through this, as a shuffle needs.
template <typename Work>
PACELINE_SHARED void RunTiles(const Work& work, const Segment* segments, long long count, long long blocks) {
  long long block = (static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x) / kWarpLanes * kBlocksInWarp;
  const long long end = min(block + kBlocksInWarp, blocks);
  int low = 0;
  for (int high = static_cast<int>(count); high - low > 1;) {
    const int middle = (low + high) / 2;
    (segments[middle].first_block <= block ? low : high) = middle;
  }
  for (const Segment* segment = segments + low; block < end; ++segment) {
    const long long skipped = block - segment->first_block;
    Tile tile;
    tile.bits = static_cast<int>(segment->bits);
    tile.values = static_cast<int>(min(segment->values - skipped * kBlockValues, (end - block) * kBlockValues));
    tile.blocks = (tile.values + kBlockValues - 1) / kBlockValues;
    tile.first_block = block;
    tile.first_value = segment->first_value + skipped * kBlockValues;
    tile.first_byte = segment->first_byte + skipped * RecordBytes(tile.bits);
    if (tile.bits == kExactBits) work.Exact(tile);
    if (work.type == kFloat32) RunCoded<kFloat32>(work, *segment, tile);
    if (work.type == kBfloat16) RunCoded<kBfloat16>(work, *segment, tile);
    if (work.type == kFloat16) RunCoded<kFloat16>(work, *segment, tile);
    block += tile.blocks;
  }
}

extern "C" __global__ void paceline_encode_kernel(const Segment* segments, long long count, long long blocks,
                                                  const void* values, int type, unsigned seed, unsigned char* wire) {
  RunTiles(Encoder{values, type, seed, wire}, segments, count, blocks);
}

extern "C" __global__ void paceline_decode_sum_kernel(const Segment* segments, long long count, long long blocks,
                                                      Sources sources, int type, void* values) {
  RunTiles(Decoder{sources, type, values}, segments, count, blocks);
}

}  // namespace paceline
