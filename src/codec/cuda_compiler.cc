#include "codec/cuda_compiler.h"

#include <algorithm>
#include <array>
#include <clocale>
#include <memory>
#include <vector>

#include "codec/shared_library.h"
#include "kernel_source.h"

namespace paceline {
namespace {

// NVRTC 11 leaves its thread in the C locale, after which the job's Python would read its files as ASCII.
class KeptLocale {
 public:
  KeptLocale() = default;
  KeptLocale(const KeptLocale&) = delete;
  ~KeptLocale() { uselocale(before_); }

 private:
  locale_t before_ = uselocale(nullptr);
};

// The newest that the card can run. NVRTC before 11.2 cannot list its targets, and they end at 7.5 or later.
int ChooseTarget(const SharedLibrary& nvrtc, int capability) {
  int count = 0;
  if (nvrtc.Try("nvrtcGetNumSupportedArchs", &count) != 0) return std::min(capability, 75);
  std::vector<int> targets(count);
  nvrtc.Call("nvrtcGetSupportedArchs", targets.data());
  std::erase_if(targets, [&](int target) { return target > capability; });
  if (targets.empty()) throw std::runtime_error("this NVRTC is too new for the card");
  return std::ranges::max(targets);
}

// Empty if there is none of this kind.
std::string Output(const SharedLibrary& nvrtc, void* program, const std::string& getter) {
  size_t size = 0;
  if (nvrtc.Try((getter + "Size").c_str(), program, &size) != 0) return "";
  std::string output(size, '\0');
  nvrtc.Call(getter.c_str(), program, output.data());
  return output;
}

}  // namespace

std::string CompileKernels(const std::string& nvrtc_path, int capability) {
  const KeptLocale locale;
  const SharedLibrary nvrtc(nvrtc_path);
  const int target = ChooseTarget(nvrtc, capability);
  // Machine code loads on a driver older than NVRTC, which would refuse its PTX; but only within one major capability.
  int unused = 0;
  const bool as_machine_code = target / 10 == capability / 10 && nvrtc.Try("nvrtcGetNumSupportedArchs", &unused) == 0;
  const std::string architecture = (as_machine_code ? "-arch=sm_" : "-arch=compute_") + std::to_string(target);
  const std::array options = {architecture.c_str(), "--std=c++11", "--fmad=false"};

  void* program = nullptr;
  nvrtc.Call("nvrtcCreateProgram", &program, kKernelSource, "kernels.cu", 0, nullptr, nullptr);
  const auto destroy = [&](void** owned) { nvrtc.Try("nvrtcDestroyProgram", owned); };
  const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);
  if (nvrtc.Try("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data()) != 0)
    throw std::runtime_error("NVRTC failed: " + Output(nvrtc, program, "nvrtcGetProgramLog"));
  return Output(nvrtc, program, as_machine_code ? "nvrtcGetCUBIN" : "nvrtcGetPTX");
}

}  // namespace paceline
