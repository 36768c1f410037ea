#pragma once

#include <optional>

#include "model/run.h"

// nvidia-smi and NVML number a host's GPUs by their place on the bus. CUDA puts the fastest first, and a rank's device
// counts only those that CUDA_VISIBLE_DEVICES leaves.

namespace paceline {

// Whether the input tells which of nvidia-smi's GPUs are the run's.
bool KnowsItsGpus(const Run& run);

// CUDA's number for nvidia-smi's GPU, and so its local rank. Empty if the GPU is hidden from the run, or that is
// unknown.
std::optional<int> DeviceOfGpu(const Run& run, int gpu);

}  // namespace paceline
