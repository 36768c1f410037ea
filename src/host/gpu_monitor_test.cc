#include "host/gpu_monitor.h"

#include <gtest/gtest.h>

// A stand-in for an old NVML, found in this program itself: one hot GPU, with no name for "event reasons" yet.
extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlDeviceGetHandleByUUID(const char* uuid, void** device) {
  *device = device;
  return std::string_view(uuid) == "GPU-1" ? 0 : 6;
}
int nvmlDeviceGetClockInfo(void* /*device*/, int clock, unsigned* megahertz) {
  return *megahertz = 645, clock == 1 ? 0 : 2;
}
int nvmlDeviceGetCurrPcieLinkWidth(void* /*device*/, unsigned* lanes) { return *lanes = 4, 0; }
int nvmlDeviceGetTemperature(void* /*device*/, int /*sensor*/, unsigned* /*celsius*/) { return 3; }
int nvmlDeviceGetCurrentClocksThrottleReasons(void* /*device*/, unsigned long long* mask) { return *mask = 0x40, 0; }
}

namespace paceline {
namespace {

TEST(GpuMonitor, RecordsWhatTheCardReports) {
  EXPECT_EQ(FormatRecord(GpuMonitor("GPU-1", nullptr).Sample().value()),
            "gpu\tclock_mhz=645\tpcie_width=4\tclock_reasons=64\n");
}

TEST(GpuMonitor, IsSilentWithoutTheLibraryOrTheDevice) {
  EXPECT_FALSE(GpuMonitor("GPU-2", nullptr).Sample());
  EXPECT_FALSE(GpuMonitor("0", "libabsent.so").Sample());
}

}  // namespace
}  // namespace paceline
