#include "host/process_usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>
#include <string_view>

#include "host/host_facts.h"

namespace paceline {
namespace {

constexpr double kNanoseconds = 1e9;

// The whole number that follows `marker` and `skipped` others; 0 if there is none.
double Field(const std::string& text, std::string_view marker, int skipped = 0) {
  const size_t place = text.find(marker);
  if (place == std::string::npos) return 0;
  char* rest = nullptr;
  long long value = std::strtoll(text.c_str() + place + marker.size(), &rest, 10);
  for (int i = 0; i < skipped; ++i) value = std::strtoll(rest, &rest, 10);
  return static_cast<double>(value);
}

double TicksPerSecond() { return static_cast<double>(sysconf(_SC_CLK_TCK)); }

// A CPU whose tasks wait for a disk is idle too.
double IdleSeconds() {
  constexpr size_t kMostBytes = 128 << 10;
  cpu_set_t allowed;
  if (sched_getaffinity(getpid(), sizeof allowed, &allowed) != 0) return 0;
  const std::string stat = ReadSmallFile("/proc/stat", kMostBytes);
  double ticks = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) == 0) continue;
    const std::string name = "\ncpu" + std::to_string(cpu) + " ";
    ticks += Field(stat, name, 3) + Field(stat, name, 4);
  }
  return ticks / TicksPerSecond();
}

}  // namespace

CpuSeconds ReadCpuSeconds() {
  CpuSeconds seconds{.idle = IdleSeconds()};
  DIR* threads = opendir("/proc/self/task");
  if (threads == nullptr) return seconds;
  while (const dirent* thread = readdir(threads)) {
    if (thread->d_name[0] == '.') continue;
    const std::string times = ReadSmallFile(std::string("/proc/self/task/") + thread->d_name + "/schedstat");
    seconds.running += Field(times, "", 0) / kNanoseconds;
    seconds.waiting += Field(times, "", 1) / kNanoseconds;
  }
  closedir(threads);
  return seconds;
}

double QueueClock::Seconds() {
  if (!descriptor_) descriptor_ = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
  std::array<char, 100> text{};
  return pread(*descriptor_, text.data(), text.size() - 1, 0) > 0 ? Field(text.data(), "", 1) / kNanoseconds : 0;
}

double ProcessAgeSeconds() {
  constexpr int kStartField = 18;  // After the state.
  const std::string stat = ReadSmallFile("/proc/self/stat");
  const size_t name_end = stat.rfind(") ");
  const double start = name_end == std::string::npos ? 0 : Field(stat.substr(name_end + 3), "", kStartField);
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  const double uptime = static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / kNanoseconds;
  return start > 0 ? std::max(0.0, uptime - start / TicksPerSecond()) : 0;
}

void ReadMemory(ProcessStatus& status) {
  constexpr double kKilobyte = 1024;
  const std::string own = ReadSmallFile("/proc/self/status");
  status.host_bytes = kKilobyte * (Field(own, "\nRssAnon:") + Field(own, "\nRssShmem:"));
  status.peak_host_bytes = kKilobyte * Field(own, "\nVmHWM:");
  status.free_host_bytes = kKilobyte * Field(ReadSmallFile("/proc/meminfo"), "\nMemAvailable:");
  const auto apply = [&](const std::string& folder, const char* limit_file, std::string_view use) {
    const double limit = Field(ReadSmallFile(folder + limit_file), "");
    if (limit <= 0) return;
    const double used = Field("\n" + ReadSmallFile(folder + "/memory.stat"), use);
    status.free_host_bytes = std::min(status.free_host_bytes, limit - used);
  };
  apply("/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "\ntotal_rss ");
  for (const std::string& folder : CgroupFolders()) apply(folder, "/memory.max", "\nanon ");
}

double SentBytes(const std::string& interface) {
  constexpr int kSentField = 8;
  if (interface.empty()) return 0;
  // Unlike /sys, this file is of the process's own network. It pads a short name.
  const std::string counters = ReadSmallFile("/proc/self/net/dev");
  return std::max(Field(counters, " " + interface + ":", kSentField),
                  Field(counters, "\n" + interface + ":", kSentField));
}

}  // namespace paceline
