// Stands in for NVML: three GPUs. The second is hot, throttled and on four lanes, and the third has a process on it.
// The second has a MIG instance. It stands in for CUDA's driver too, which counts the cards backwards under
// MIXED_CARDS.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

constexpr int kNotSupported = 3;
constexpr int kNotFound = 6;
constexpr unsigned kInstanceHandle = 100;

struct ProcessInfo {
  unsigned pid;
  unsigned long long memory_bytes;
};

unsigned IndexOf(void* device) { return static_cast<unsigned>(reinterpret_cast<uintptr_t>(device)) - 1; }

template <typename T>
int Give(T* out, unsigned value) {
  *out = static_cast<T>(value);
  return 0;
}

}  // namespace

extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) { return std::snprintf(text, size, "550.54") < 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return Give(count, 3); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t* device) { return Give(device, index + 1); }
int nvmlDeviceGetIndex(void* device, unsigned* index) { return Give(index, IndexOf(device)); }
int nvmlDeviceGetHandleByUUID(const char* uuid, uintptr_t* device) {
  return std::string_view(uuid) == "MIG-1" ? Give(device, kInstanceHandle) : kNotFound;
}
int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(void* /*instance*/, uintptr_t* device) { return Give(device, 2); }
int nvmlDeviceGetHandleByPciBusId_v2(const char* bus, uintptr_t* device) { return Give(device, std::atoi(bus) + 1); }
int nvmlDeviceGetName(void* device, char* text, unsigned size) {
  const bool differs = std::getenv("MIXED_CARDS") != nullptr && IndexOf(device) == 2;
  return std::snprintf(text, size, differs ? "Fast card" : "Card") < 0;
}
int cuInit(unsigned /*flags*/) { return 0; }
// With one device visible.
int cuDeviceGet(int* device, int ordinal) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return ordinal == 0 && visible != nullptr ? Give(device, 2 - std::atoi(visible)) : kNotFound;
}
int cuDeviceGetPCIBusId(char* text, int size, int device) { return std::snprintf(text, size, "%d", device) < 0; }
int nvmlDeviceGetUUID(void* device, char* text, unsigned size) {
  return std::snprintf(text, size, "GPU-%u", IndexOf(device)) < 0;
}
int nvmlDeviceGetUtilizationRates(void* /*device*/, unsigned* percent) { return Give(percent, 99); }
int nvmlDeviceGetTemperature(void* device, int /*sensor*/, unsigned* celsius) {
  return Give(celsius, IndexOf(device) == 1 ? 93 : 60);
}
int nvmlDeviceGetClockInfo(void* device, int /*clock*/, unsigned* megahertz) {
  return Give(megahertz, IndexOf(device) == 1 ? 700 : 1800);
}
int nvmlDeviceGetCurrPcieLinkWidth(void* device, unsigned* lanes) { return Give(lanes, IndexOf(device) == 1 ? 4 : 16); }
int nvmlDeviceGetCurrentClocksEventReasons(void* device, unsigned long long* mask) {
  return Give(mask, IndexOf(device) == 1 ? 0x40 : 0);
}
int nvmlDeviceGetComputeRunningProcesses(void* device, unsigned* count, ProcessInfo* processes) {
  processes[0] = {4242, 1 << 30};
  return Give(count, IndexOf(device) == 2 ? 1 : 0);
}
int nvmlDeviceGetP2PStatus(void* /*a*/, void* /*b*/, int /*capability*/, int* /*status*/) { return kNotSupported; }
int nvmlDeviceGetTopologyCommonAncestor(void* /*a*/, void* b, unsigned* level) {
  return Give(level, IndexOf(b) == 2 ? 50 : 10);
}
}
