#pragma once

#include <string>

namespace paceline {

// Compiles kernels.cu for a card of this compute capability, such as 75, with the NVRTC at this path. Returns what
// cuModuleLoadData takes. Throws std::runtime_error.
std::string CompileKernels(const std::string& nvrtc_path, int capability);

}  // namespace paceline
