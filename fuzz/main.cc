#include <cstdint>

#include "host/host_facts.h"
#include "targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const auto& target = paceline::FuzzTargets().at(std::string(paceline::Variable("FUZZ_TARGET")));
  target({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
