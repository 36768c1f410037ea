// A stand-in for libcuda.so.1. It takes what NVRTC really compiled, but runs the kernels' source on the CPU, thread by
// thread. STAND_IN_CAPABILITY is the card's; with STAND_IN_FAULT, its kernels compute wrongly.

#include <cstdlib>
#include <string_view>

#include "codec/block.h"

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

}  // namespace

#define __global__
#include "codec/kernels.cu"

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
  for (blockIdx.x = 0; blockIdx.x < groups; ++blockIdx.x) {
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {
      if (function == reinterpret_cast<void*>(paceline::paceline_encode_kernel)) {
        paceline::paceline_encode_kernel(Argument<Segment*>(a, 0), Argument<long long>(a, 1), Argument<long long>(a, 2),
                                         Argument<void*>(a, 3), Argument<int>(a, 4), Argument<unsigned>(a, 5) + fault,
                                         Argument<unsigned char*>(a, 6));
      } else {
        paceline::paceline_decode_sum_kernel(Argument<Segment*>(a, 0), Argument<long long>(a, 1),
                                             Argument<long long>(a, 2), Argument<paceline::Sources>(a, 3),
                                             Argument<int>(a, 4), Argument<void*>(a, 5));
      }
    }
  }
  return 0;
}

}  // extern "C"
