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
  // `device` is a UUID or NVML's index. `library` is null for the program itself.
  explicit GpuMonitor(const std::string& device, const char* library = kNvml);

  // A `gpu` record of whatever the card reports; empty without NVML or the device.
  std::optional<Record> Sample() const;

  // The same with the card's name.
  Record Describe() const;
  // A `gpu_process` record for each process that computes on it.
  std::vector<Record> Processes() const;
  // How it is joined to another, in nvidia-smi's words; empty if unknown.
  std::string PathTo(const GpuMonitor& other) const;
  std::string Uuid() const;
  std::string DriverVersion() const;

  // In NVML's order.
  static std::vector<GpuMonitor> All(const char* library = kNvml);

 private:
  template <typename... Arguments>
  bool Call(const char* function, Arguments... arguments) const;
  template <typename... Arguments>
  std::string Text(const char* function, Arguments... arguments) const;

  void* library_;
  void* device_ = nullptr;
};

}  // namespace paceline
