// A stand-in for libcuda.so.1. It takes what NVRTC really compiled, but runs the kernels' source on the CPU, warp by
// warp. STAND_IN_CAPABILITY is the card's; with STAND_IN_FAULT, its kernels compute wrongly.

#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <string_view>
#include <vector>

#include "codec/rotation.h"

namespace {

struct Dimensions {
  unsigned x;
};
thread_local Dimensions blockIdx, blockDim, threadIdx;
thread_local int context_depth = 0;

constexpr int kInvalidValue = 1;
constexpr int kInvalidImage = 200;
constexpr int kInvalidContext = 201;

template <typename T>
T& Argument(void** arguments, int index) {
  return *static_cast<T*>(arguments[index]);
}

// Runs 32 lanes as fibers, each up to its next shuffle in turn.
class Warp {
 public:
  void Run(unsigned first_thread, const std::function<void()>& kernel) {
    kernel_ = &kernel;
    for (Lane& lane : lanes_) {
      getcontext(&lane.context);
      lane.context.uc_stack = {.ss_sp = lane.stack.data(), .ss_flags = 0, .ss_size = lane.stack.size()};
      lane.context.uc_link = &scheduler_;
      makecontext(
          &lane.context, [] { Current().RunLane(); }, 0);
    }
    for (ended_ = 0; ended_ == 0;) {
      for (Lane& lane : lanes_) lane.visible = lane.offered;
      for (threadIdx.x = first_thread; threadIdx.x < first_thread + lanes_.size(); ++threadIdx.x)
        swapcontext(&scheduler_, &lanes_[threadIdx.x % lanes_.size()].context);
    }
    if (ended_ != lanes_.size()) std::abort();  // A real shuffle would hang, or read nonsense.
  }

  unsigned Shuffle(unsigned value, unsigned flipped_bits) {
    const unsigned lane = threadIdx.x % lanes_.size();
    lanes_[lane].offered = value;
    swapcontext(&lanes_[lane].context, &scheduler_);
    return lanes_[lane ^ flipped_bits].visible;
  }

  static Warp& Current() {
    thread_local Warp warp;
    return warp;
  }

 private:
  struct Lane {
    ucontext_t context = {};
    std::vector<char> stack = std::vector<char>(1 << 16);
    unsigned offered = 0;
    unsigned visible = 0;
  };

  void RunLane() {
    (*kernel_)();
    ++ended_;
  }

  std::vector<Lane> lanes_ = std::vector<Lane>(paceline::kWarpLanes);
  ucontext_t scheduler_ = {};
  const std::function<void()>* kernel_ = nullptr;
  size_t ended_ = 0;
};

// NOLINTBEGIN(bugprone-reserved-identifier): CUDA's own names.
unsigned __shfl_xor_sync(unsigned /*lanes*/, unsigned value, int bits) { return Warp::Current().Shuffle(value, bits); }
int __float2int_rz(float value) { return std::isnan(value) ? 0 : static_cast<int>(value); }
// NOLINTEND(bugprone-reserved-identifier)
using std::max;
using std::min;

}  // namespace

#define __global__
// In the order in which NVRTC gets them.
// clang-format off
#include "codec/warp.cu"
#include "codec/rotation.cu"
#include "codec/kernels.cu"
// clang-format on

using paceline::Segment;

extern "C" {

int cuInit(unsigned /*flags*/) { return 0; }
int cuDeviceGet(int* device, int index) { return *device = index, 0; }
int cuDevicePrimaryCtxRetain(void** context, int /*device*/) { return *context = &context_depth, 0; }
int cuCtxPushCurrent_v2(void* context) { return ++context_depth, context == nullptr ? kInvalidValue : 0; }
int cuCtxPopCurrent_v2(void** /*context*/) { return --context_depth, 0; }

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const char* text = std::getenv("STAND_IN_CAPABILITY");
  const int capability = text == nullptr ? 86 : std::atoi(text);
  *value = attribute == 75 ? capability / 10 : capability % 10;
  return attribute == 75 || attribute == 76 ? 0 : kInvalidValue;
}

int cuModuleLoadData(void** module, const char* image) {
  const std::string_view text = image;
  const bool is_machine_code = text.starts_with("\177ELF");
  const bool is_ptx = text.find(".entry paceline_encode_kernel") != std::string_view::npos &&
                      text.find(".entry paceline_decode_sum_kernel") != std::string_view::npos;
  // A fused multiply-add would round differently from the CPU.
  if (!is_machine_code && (!is_ptx || text.find("fma.") != std::string_view::npos)) return kInvalidImage;
  *module = &context_depth;
  return context_depth > 0 ? 0 : kInvalidContext;
}

int cuModuleGetFunction(void** function, void* /*module*/, const char* name) {
  *function = nullptr;
  if (name == std::string_view("paceline_encode_kernel"))
    *function = reinterpret_cast<void*>(paceline::paceline_encode_kernel);
  if (name == std::string_view("paceline_decode_sum_kernel"))
    *function = reinterpret_cast<void*>(paceline::paceline_decode_sum_kernel);
  return *function == nullptr ? kInvalidValue : 0;
}

int cuLaunchKernel(void* function, unsigned groups, unsigned /*y*/, unsigned /*z*/, unsigned threads, unsigned /*y*/,
                   unsigned /*z*/, unsigned /*shared_bytes*/, void* /*stream*/, void** a, void** /*extra*/) {
  if (context_depth == 0) return kInvalidContext;
  if (groups == 0) return kInvalidValue;
  blockDim.x = threads;
  const unsigned fault = std::getenv("STAND_IN_FAULT") == nullptr ? 0 : 1;
  const auto kernel = [&] {
    if (function == reinterpret_cast<void*>(paceline::paceline_encode_kernel)) {
      paceline::paceline_encode_kernel(Argument<Segment*>(a, 0), Argument<long long>(a, 1), Argument<long long>(a, 2),
                                       Argument<void*>(a, 3), Argument<int>(a, 4), Argument<unsigned>(a, 5) + fault,
                                       Argument<unsigned char*>(a, 6));
    } else {
      paceline::paceline_decode_sum_kernel(Argument<Segment*>(a, 0), Argument<long long>(a, 1),
                                           Argument<long long>(a, 2), Argument<paceline::Sources>(a, 3),
                                           Argument<int>(a, 4), Argument<void*>(a, 5));
    }
  };
  for (blockIdx.x = 0; blockIdx.x < groups; ++blockIdx.x) {
    for (unsigned first = 0; first < threads; first += paceline::kWarpLanes) Warp::Current().Run(first, kernel);
  }
  return 0;
}

}  // extern "C"
