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

}  // namespace paceline
