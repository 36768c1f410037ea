#pragma once

#include <optional>
#include <string>

#include "host/gpu_monitor.h"
#include "host/process_usage.h"

namespace paceline {

// Writes the records about the process and its machine: often at first, and then ever more seldom.
class MachineSampler {
 public:
  explicit MachineSampler(std::string interface) : interface_(std::move(interface)) {}

  // The lines that are due. `status` has what only the recorder knows: its times, its steps and the device's memory.
  std::string Sample(ProcessStatus status, const std::string& gpu, bool is_last);

 private:
  std::string SampleLoad(double now, const std::string& gpu, bool is_last);

  std::string interface_;
  std::optional<double> first_status_;
  double last_status_ = 0;
  std::optional<double> last_load_;
  double load_period_ = 1;
  CpuSeconds last_cpu_;
  std::optional<GpuMonitor> monitor_;
};

}  // namespace paceline
