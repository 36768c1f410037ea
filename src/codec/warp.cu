// What all CUDA kernels share.

#ifdef __CUDACC_RTC__
#define PACELINE_UNROLL _Pragma("unroll")
#define PACELINE_UNROLL_TWO _Pragma("unroll 2")
#else
#define PACELINE_UNROLL
#define PACELINE_UNROLL_TWO
#endif

namespace paceline {

constexpr unsigned kAllLanes = 0xffffffff;

PACELINE_SHARED int Lane() { return static_cast<int>(threadIdx.x % kWarpLanes); }

template <int kType>
PACELINE_SHARED float Load(const void* values, int index) {
#ifdef __CUDACC_RTC__
  if (kType == kFloat16) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<const unsigned short*>(values)[index]));
    return value;
  }
#endif
  return LoadValue(values, kType, index);
}

template <int kType>
PACELINE_SHARED void Store(float value, int index, void* values) {
#ifdef __CUDACC_RTC__
  if (kType == kFloat16) {
    unsigned short half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    static_cast<unsigned short*>(values)[index] = value != value ? kNanFloat16 : half;
    return;
  }
#endif
  StoreValue(value, kType, index, values);
}

PACELINE_SHARED int BytesOf(int type) { return type == kFloat32 ? 4 : 2; }

using Row = float[kColumns];

struct alignas(16) SixteenBytes {
  unsigned words[4];
};

template <int kType>
struct StoredRow {
  SixteenBytes vectors[kType == kFloat32 ? 2 : 1];
};

PACELINE_SHARED bool IsVector(const void* row, long long count) {
  return count >= kColumns && reinterpret_cast<unsigned long long>(row) % sizeof(SixteenBytes) == 0;
}

// `count` values are left in the segment from this row on.
template <int kType>
PACELINE_SHARED void LoadRow(const void* values, long long count, Row& row) {
  if (!IsVector(values, count)) {
    PACELINE_UNROLL
    for (int i = 0; i < kColumns; ++i) row[i] = i < count ? Load<kType>(values, i) : 0;
    return;
  }
  const StoredRow<kType> stored = *static_cast<const StoredRow<kType>*>(values);
  PACELINE_UNROLL
  for (int i = 0; i < kColumns; ++i) {
    const unsigned word = kType == kFloat32 ? stored.vectors[i / 4].words[i % 4] : stored.vectors[0].words[i / 2];
    const unsigned short half = static_cast<unsigned short>(word >> i % 2 * 16);
    row[i] = kType == kFloat32 ? FloatOf(word) : Load<kType>(&half, 0);
  }
}

template <int kType>
PACELINE_SHARED void StoreRow(const Row& row, long long count, void* values) {
  if (!IsVector(values, count)) {
    PACELINE_UNROLL
    for (int i = 0; i < kColumns; ++i) {
      if (i < count) Store<kType>(row[i], i, values);
    }
    return;
  }
  StoredRow<kType> stored = {};
  PACELINE_UNROLL
  for (int i = 0; i < kColumns; ++i) {
    if (kType == kFloat32) {
      float value = 0;
      Store<kType>(row[i], 0, &value);
      stored.vectors[i / 4].words[i % 4] = BitsOf(value);
    } else {
      unsigned short half = 0;
      Store<kType>(row[i], 0, &half);
      stored.vectors[0].words[i / 2] |= static_cast<unsigned>(half) << i % 2 * 16;
    }
  }
  *static_cast<StoredRow<kType>*>(values) = stored;
}

PACELINE_SHARED float FromLane(float value, int flipped_bits) {
  return FloatOf(__shfl_xor_sync(kAllLanes, BitsOf(value), flipped_bits));
}

// Among each eight lanes, a lane gives up its row and gets the column of its number; or the other way round.
PACELINE_SHARED void Transpose(Row& own) {
  PACELINE_UNROLL
  for (int stride = 1; stride < kColumns; stride *= 2) {
    const bool is_upper = (Lane() & stride) != 0;
    PACELINE_UNROLL
    for (int i = 0; i < kColumns; ++i) {
      if ((i & stride) != 0) continue;
      const float got = FromLane(is_upper ? own[i] : own[i + stride], stride);
      own[i] = is_upper ? got : own[i];
      own[i + stride] = is_upper ? own[i + stride] : got;
    }
  }
}

}  // namespace paceline
