#include "codec/cuda_codec.h"

#include <cstdint>
#include <stdexcept>

#include "codec/cuda_compiler.h"

namespace paceline {
namespace {

constexpr int kCapabilityMajorAttribute = 75;
constexpr int kCapabilityMinorAttribute = 76;
constexpr unsigned kThreadsInGroup = 128;

// The calling thread may have no context, or that of another GPU.
class CurrentContext {
 public:
  CurrentContext(const SharedLibrary& driver, void* context) : driver_(driver) {
    driver_.Call("cuCtxPushCurrent_v2", context);
  }
  CurrentContext(const CurrentContext&) = delete;
  ~CurrentContext() {
    void* popped = nullptr;
    driver_.Try("cuCtxPopCurrent_v2", &popped);
  }

 private:
  const SharedLibrary& driver_;
};

// The kernels move records 16 bits at a time, and a misaligned access would end the job's CUDA context.
void RequireEven(uintptr_t address) {
  if (address % 2 != 0) throw std::runtime_error("a message starts at an odd address");
}

}  // namespace

CudaCodec::CudaCodec(const std::string& driver_path, const std::string& nvrtc_path, int device_index)
    : driver_(driver_path) {
  int device = 0;
  int major = 0;
  int minor = 0;
  driver_.Call("cuInit", 0U);
  driver_.Call("cuDeviceGet", &device, device_index);
  driver_.Call("cuDeviceGetAttribute", &major, kCapabilityMajorAttribute, device);
  driver_.Call("cuDeviceGetAttribute", &minor, kCapabilityMinorAttribute, device);
  const std::string image = CompileKernels(nvrtc_path, 10 * major + minor);

  driver_.Call("cuDevicePrimaryCtxRetain", &context_, device);
  const CurrentContext current(driver_, context_);
  void* module = nullptr;
  driver_.Call("cuModuleLoadData", &module, image.c_str());
  driver_.Call("cuModuleGetFunction", &encode_, module, "paceline_encode_kernel");
  driver_.Call("cuModuleGetFunction", &decode_sum_, module, "paceline_decode_sum_kernel");
}

void CudaCodec::Encode(Layout layout, const void* values, int type, unsigned seed, unsigned char* wire,
                       void* stream) const {
  RequireEven(reinterpret_cast<uintptr_t>(wire));
  void* arguments[] = {&layout.segments, &layout.count, &layout.blocks, &values, &type, &seed, &wire};
  Launch(encode_, layout.blocks, arguments, stream);
}

void CudaCodec::DecodeSum(Layout layout, Sources sources, int type, void* values, void* stream) const {
  RequireEven(reinterpret_cast<uintptr_t>(sources.wire) | sources.stride);
  void* arguments[] = {&layout.segments, &layout.count, &layout.blocks, &sources, &type, &values};
  Launch(decode_sum_, layout.blocks, arguments, stream);
}

void CudaCodec::Launch(void* kernel, long long blocks, void** arguments, void* stream) const {
  if (blocks == 0) return;
  const long long threads = (blocks + kBlocksInWarp - 1) / kBlocksInWarp * kWarpLanes;
  const auto groups = static_cast<unsigned>((threads + kThreadsInGroup - 1) / kThreadsInGroup);
  const CurrentContext current(driver_, context_);
  driver_.Call("cuLaunchKernel", kernel, groups, 1U, 1U, kThreadsInGroup, 1U, 1U, 0U, stream, arguments, nullptr);
}

}  // namespace paceline
