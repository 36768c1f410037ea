#pragma once

#include <map>
#include <string>
#include <vector>

#include "host/gpu_monitor.h"
#include "probe/messages.h"
#include "probe/options.h"

namespace paceline {

constexpr std::chrono::seconds kLongestTorchStart{120};  // A first import from a network disk takes a minute.

constexpr int kMostTrialRanks = 16;  // On one host.

// The part of the probe that needs torch, which runs in python/paceline/trial. It keeps off GPUs that others use.
class TorchTrials {
 public:
  TorchTrials(const ProbeOptions& options, const std::vector<GpuMonitor>& gpus);

  // Versions, the speed of a matrix product on each device, and each GPU's state under that load.
  Records Describe();
  // Runs this host's ranks of an all-reduce. The order holds only numbers, the backend and the master's address.
  Record AllReduce(const Record& order, std::map<std::string, std::string> settings) const;

 private:
  Records DescribeWith(const std::string& python) const;

  const ProbeOptions& options_;
  std::vector<GpuMonitor> free_gpus_;
  std::map<std::string, std::string> variables_;
  std::string python_;
};

}  // namespace paceline
