#include "importers/machine/gpu_fields.h"

#include "base/text.h"
#include "base/units.h"

namespace paceline {

void ApplyClockReason(std::string_view name, GpuState& gpu) {
  const std::string reason = Lower(name);
  if (Contains(reason, "slowdown")) gpu.slowed = true;
  if (ContainsAny(reason, {"power cap", "power_cap"})) gpu.power_capped = true;
}

void ApplyClockReasons(uint64_t mask, GpuState& gpu) {
  constexpr uint64_t kPowerCap = 0x4;
  constexpr uint64_t kSlowdowns = 0x8 | 0x20 | 0x40 | 0x80;  // Hardware, software thermal, hardware thermal, brake.
  gpu.slowed |= (mask & kSlowdowns) != 0;
  gpu.power_capped |= (mask & kPowerCap) != 0;
}

GpuState ToGpuState(const Record& record) {
  GpuState gpu{.index = ToInt(record.Find("index").value_or(-1)),
               .utilization_percent = record.Find("utilization"),
               .celsius = record.Find("celsius"),
               .clock_mhz = record.Find("clock_mhz"),
               .max_clock_mhz = record.Find("max_clock_mhz"),
               .pcie_generation = record.Find("pcie_generation"),
               .pcie_width = record.Find("pcie_width"),
               .max_pcie_width = record.Find("max_pcie_width")};
  ApplyClockReasons(static_cast<uint64_t>(record.Number("clock_reasons")), gpu);
  return gpu;
}

}  // namespace paceline
