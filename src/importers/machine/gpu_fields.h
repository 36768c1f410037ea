#pragma once

#include <string_view>

#include "model/fact.h"
#include "recording/format.h"

namespace paceline {

// Records an active clock event reason, given by its name in `nvidia-smi -q` or in a CSV header.
void ApplyClockReason(std::string_view name, GpuState& gpu);
// The same from NVML's bit mask.
void ApplyClockReasons(uint64_t mask, GpuState& gpu);

// From a `gpu` record.
GpuState ToGpuState(const Record& record);

}  // namespace paceline
