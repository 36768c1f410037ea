#include "host/host_facts.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "host/interfaces.h"

namespace paceline {
namespace {

constexpr const char* kAllowedVariables[] = {"CUDA_LAUNCH_BLOCKING",
                                             "CUDA_VISIBLE_DEVICES",
                                             "GLOO_SOCKET_IFNAME",
                                             "MKL_NUM_THREADS",
                                             "NCCL_ALGO",
                                             "NCCL_BUFFSIZE",
                                             "NCCL_COMM_ID",
                                             "NCCL_DEBUG",
                                             "NCCL_IB_DISABLE",
                                             "NCCL_IB_GID_INDEX",
                                             "NCCL_IB_HCA",
                                             "NCCL_NET",
                                             "NCCL_NET_GDR_LEVEL",
                                             "NCCL_NSOCKS_PERTHREAD",
                                             "NCCL_P2P_DISABLE",
                                             "NCCL_P2P_LEVEL",
                                             "NCCL_PROTO",
                                             "NCCL_SHM_DISABLE",
                                             "NCCL_SOCKET_FAMILY",
                                             "NCCL_SOCKET_IFNAME",
                                             "NCCL_SOCKET_NTHREADS",
                                             "OMP_NUM_THREADS",
                                             "PYTORCH_CUDA_ALLOC_CONF",
                                             "TORCH_DISTRIBUTED_DEBUG",
                                             "TORCH_NCCL_BLOCKING_WAIT"};

std::array<double, 2> TwoNumbers(const std::string& text) {
  char* rest = nullptr;
  const auto first = static_cast<double>(std::strtoll(text.c_str(), &rest, 10));
  return {first, static_cast<double>(std::strtoll(rest, nullptr, 10))};
}

// The tightest quota on the process's cgroup or above it, in CPUs.
double CgroupCpus() {
  double cpus = std::numeric_limits<double>::infinity();
  const auto apply = [&](const std::string& quota_and_period) {
    const auto [quota, period] = TwoNumbers(quota_and_period);
    if (quota > 0 && period > 0) cpus = std::min(cpus, quota / period);
  };
  apply(ReadSmallFile("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") + ReadSmallFile("/sys/fs/cgroup/cpu/cpu.cfs_period_us"));
  for (const std::string& folder : CgroupFolders()) apply(ReadSmallFile(folder + "/cpu.max"));
  return cpus;
}

Record DescribeCpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {"note"};
  int first = 0;
  while (CPU_ISSET(first, &allowed) == 0) ++first;
  // Ranks of a host with the same first CPU are taken to share their CPUs.
  return Record{"note"}.Add("cpus", UsableCpus()).Add("first_cpu", first);
}

Record DescribeInterface() {
  Record note{"note"};
  const std::string own = AddressTowards(std::string(Variable("MASTER_ADDR")));
  for (const InterfaceAddress& entry : ListAddresses()) {
    if (entry.address != own || !note.fields.empty()) continue;
    note.Add("interface", entry.interface);
    if (entry.megabits > 0) note.Add("interface_mbit", entry.megabits);
  }
  return note;
}

}  // namespace

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string ReadSmallFile(const std::string& path, size_t most_bytes) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return "";
  std::string bytes(most_bytes, '\0');
  const ssize_t count = read(descriptor, bytes.data(), bytes.size());
  close(descriptor);
  bytes.resize(std::max<ssize_t>(count, 0));
  return bytes;
}

std::string ProcessFile(int pid, const std::string& name) {
  return ReadSmallFile("/proc/" + std::to_string(pid) + "/" + name);
}

std::map<std::string, std::string> AllowedVariables() {
  std::map<std::string, std::string> variables;
  for (const char* name : kAllowedVariables) {
    if (!Variable(name).empty()) variables[name] = Variable(name);
  }
  return variables;
}

std::string NetworkIdentity() {
  struct stat status {};
  stat("/proc/self/ns/net", &status);
  return ReadSmallFile("/proc/sys/kernel/random/boot_id").substr(0, 8) + "-" + std::to_string(status.st_ino);
}

double UsableCpus() {
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return std::min<double>(is_known ? CPU_COUNT(&allowed) : CPU_SETSIZE, CgroupCpus());
}

std::vector<Record> DescribeHost() {
  std::vector<Record> notes = {DescribeCpus(), DescribeInterface()};
  for (const auto& [name, value] : AllowedVariables()) notes.push_back(Record{"note"}.Add("variable." + name, value));
  std::erase_if(notes, [](const Record& note) { return note.fields.empty(); });
  return notes;
}

std::vector<std::string> CgroupFolders() {
  const std::string groups = ReadSmallFile("/proc/self/cgroup");
  const size_t unified = groups.find("0::/");
  std::string group =
      unified == std::string::npos ? "/" : groups.substr(unified + 3, groups.find('\n', unified) - unified - 3) + "/";
  std::vector<std::string> folders;
  for (size_t slash = group.rfind('/'); slash != std::string::npos; slash = group.rfind('/')) {
    group.resize(slash);
    folders.push_back("/sys/fs/cgroup" + group);
  }
  return folders;
}

}  // namespace paceline
