#pragma once

#include <string>

#include "codec/block.h"
#include "codec/shared_library.h"

namespace paceline {

// The kernels on one GPU, in the context that torch uses. Pointers are to the device's memory, and calls only enqueue
// work on the stream. Any thread may call. All throw std::runtime_error.
class CudaCodec {
 public:
  struct Layout {
    const Segment* segments;
    long long count;
    long long blocks;
  };

  CudaCodec(const std::string& driver_path, const std::string& nvrtc_path, int device_index);

  void Encode(Layout layout, const void* values, int type, unsigned seed, unsigned char* wire, void* stream) const;
  void DecodeSum(Layout layout, Sources sources, int type, void* values, void* stream) const;

 private:
  void Launch(void* kernel, long long blocks, void** arguments, void* stream) const;

  SharedLibrary driver_;
  void* context_ = nullptr;
  void* encode_ = nullptr;
  void* decode_sum_ = nullptr;
};

}  // namespace paceline
