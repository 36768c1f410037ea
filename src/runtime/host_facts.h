#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "recording/format.h"

namespace paceline {

std::string HostName();
// Empty if it is not set.
std::string_view Variable(const char* name);

// By the affinity and the cgroup's quota.
double UsableCpus();

// The usable CPUs, the interface that leads to the master, and the allow-listed variables, as `note` records.
std::vector<Record> DescribeHost();

// The time that this process's threads have spent on a CPU, and waiting for one.
struct CpuSeconds {
  double running = 0;
  double waiting = 0;
};
CpuSeconds ReadCpuSeconds();

}  // namespace paceline
