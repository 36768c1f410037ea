#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "host/gpu_monitor.h"
#include "probe/messages.h"

// What a host can find out alone, and without torch.

namespace paceline {

// Those that CUDA_VISIBLE_DEVICES leaves.
std::vector<GpuMonitor> VisibleGpus();

// `ranks` is 0 for one on each GPU.
Records SurveyHost(const std::vector<GpuMonitor>& gpus, int ranks);
Records SurveyRdma(const std::filesystem::path& root = "/");

}  // namespace paceline
