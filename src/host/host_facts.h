#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "recording/format.h"

namespace paceline {

std::string HostName();
// Empty if it is not set.
std::string_view Variable(const char* name);

// Empty if it cannot be read.
std::string ReadSmallFile(const std::string& path, size_t most_bytes = 4096);
// The same for one of /proc/PID.
std::string ProcessFile(int pid, const std::string& name);
// The variables that bear on a job and are set. Nothing else of the environment is ever written down.
std::map<std::string, std::string> AllowedVariables();
// Equal for two processes only if they share their network interfaces.
std::string NetworkIdentity();

// By the affinity and the cgroup's quota.
double UsableCpus();

// The usable CPUs, the interface that leads to the master, and the allow-listed variables, as `note` records.
std::vector<Record> DescribeHost();
// The folders of this process's cgroup and of those above it.
std::vector<std::string> CgroupFolders();

}  // namespace paceline
