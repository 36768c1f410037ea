#pragma once

#include <optional>
#include <string>
#include <vector>

#include "recording/format.h"

namespace paceline {

constexpr const char* kNvml = "libnvidia-ml.so.1";

// Reads one GPU's state through NVML, which comes with the driver and so is loaded at run time.
class GpuMonitor {
 public:
  // `device` is the UUID of a GPU or of a MIG instance, NVML's index, or `cuda:N` for the device that CUDA gives that
  // number in this process. `library` is null for the program itself, which then stands in for CUDA's driver too.
  explicit GpuMonitor(const std::string& device, const char* library = kNvml);

  bool exists() const { return device_ != nullptr; }

  // A `gpu` record of whatever the card reports; empty without NVML or the device.
  std::optional<Record> Sample() const;

  // The same with the card's name.
  Record Describe() const;
  // A `gpu_process` record for each process that computes on it.
  std::vector<Record> Processes() const;
  // How it is joined to another, in nvidia-smi's words; empty if unknown.
  std::string PathTo(const GpuMonitor& other) const;
  // As CUDA_VISIBLE_DEVICES takes it.
  std::string Uuid() const;
  std::string Model() const;
  std::string DriverVersion() const;

  // In NVML's order.
  static std::vector<GpuMonitor> All(const char* library = kNvml);

 private:
  template <typename... Arguments>
  bool Call(const char* function, Arguments... arguments) const;
  template <typename... Arguments>
  std::string Text(const char* function, Arguments... arguments) const;

  void* library_;
  void* device_ = nullptr;    // The whole card, which has the clocks and the link.
  void* instance_ = nullptr;  // Its MIG instance, which has the processes.
  std::string instance_name_;
};

}  // namespace paceline
