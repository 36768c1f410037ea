#pragma once

#include "ingest/trace/device_activity.h"

namespace paceline {

// Sets the trace's steps, their mean, its timeline and its GPU's totals.
void DivideSteps(const StepWindows& steps, const CpuActivity& cpu, const DeviceActivity& device, Trace& trace);

}  // namespace paceline
