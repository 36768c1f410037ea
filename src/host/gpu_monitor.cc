#include "host/gpu_monitor.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace paceline {
namespace {

constexpr const char* kCudaDriver = "libcuda.so.1";
constexpr int kSmClock = 1;
constexpr int kDieSensor = 0;
constexpr int kNvlinkCapability = 2;
constexpr unsigned kMostGpus = 64;
constexpr unsigned kMostProcesses = 256;

// The layout that the function with no version in its name has kept.
struct ProcessInfo {
  unsigned pid;
  unsigned long long memory_bytes;
};

// Only CUDA knows its order, which has the fastest card first. Asking makes no context, and so takes no GPU memory.
std::string BusOfCudaDevice(int ordinal, const char* library) {
  void* driver = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (driver == nullptr) return "";
  auto* initialize = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  auto* get_device = reinterpret_cast<int (*)(int*, int)>(dlsym(driver, "cuDeviceGet"));
  auto* get_bus = reinterpret_cast<int (*)(char*, int, int)>(dlsym(driver, "cuDeviceGetPCIBusId"));
  int device = 0;
  std::array<char, 32> bus{};
  const bool is_known = initialize != nullptr && get_device != nullptr && get_bus != nullptr && initialize(0) == 0 &&
                        get_device(&device, ordinal) == 0 && get_bus(bus.data(), bus.size() - 1, device) == 0;
  return is_known ? bus.data() : "";
}

}  // namespace

template <typename... Arguments>
bool GpuMonitor::Call(const char* function, Arguments... arguments) const {
  auto* call = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, function));
  return call != nullptr && call(arguments...) == 0;
}

template <typename... Arguments>
std::string GpuMonitor::Text(const char* function, Arguments... arguments) const {
  std::array<char, 128> text{};
  return Call(function, arguments..., text.data(), static_cast<unsigned>(text.size() - 1)) ? text.data() : "";
}

// The library stays loaded, as torch and NCCL may be using it too.
GpuMonitor::GpuMonitor(const std::string& device, const char* library)
    : library_(dlopen(library, RTLD_NOW | RTLD_LOCAL)) {
  if (library_ == nullptr || !Call("nvmlInit_v2")) return;
  bool found = false;
  if (device.starts_with("MIG-")) {
    instance_name_ = device;
    if (!Call("nvmlDeviceGetHandleByUUID", device.c_str(), &instance_)) instance_ = nullptr;
    // Drivers before 470 name an instance MIG-GPU-uuid/1/0.
    const std::string card = device.substr(4, device.find('/') - 4);
    found = (instance_ != nullptr && Call("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", instance_, &device_)) ||
            (card.starts_with("GPU-") && Call("nvmlDeviceGetHandleByUUID", card.c_str(), &device_));
  } else if (device.starts_with("GPU-")) {
    found = Call("nvmlDeviceGetHandleByUUID", device.c_str(), &device_);
  } else if (device.starts_with("cuda:")) {
    const std::string bus = BusOfCudaDevice(std::atoi(device.c_str() + 5), library == nullptr ? nullptr : kCudaDriver);
    found = !bus.empty() && Call("nvmlDeviceGetHandleByPciBusId_v2", bus.c_str(), &device_);
  } else {
    found = Call("nvmlDeviceGetHandleByIndex_v2", static_cast<unsigned>(std::atoi(device.c_str())), &device_);
  }
  if (!found) device_ = nullptr;
}

std::optional<Record> GpuMonitor::Sample() const {
  if (device_ == nullptr) return std::nullopt;
  Record record{"gpu"};
  const auto add = [&](std::string_view key, const char* function, auto... selector) {
    std::array<unsigned, 2> value{};  // Utilization fills both.
    if (Call(function, device_, selector..., value.data())) record.Add(key, value[0]);
  };
  add("index", "nvmlDeviceGetIndex");
  add("utilization", "nvmlDeviceGetUtilizationRates");
  add("celsius", "nvmlDeviceGetTemperature", kDieSensor);
  add("clock_mhz", "nvmlDeviceGetClockInfo", kSmClock);
  add("max_clock_mhz", "nvmlDeviceGetMaxClockInfo", kSmClock);
  add("pcie_generation", "nvmlDeviceGetCurrPcieLinkGeneration");
  add("pcie_width", "nvmlDeviceGetCurrPcieLinkWidth");
  add("max_pcie_width", "nvmlDeviceGetMaxPcieLinkWidth");
  unsigned long long reasons = 0;
  if (Call("nvmlDeviceGetCurrentClocksEventReasons", device_, &reasons) ||
      Call("nvmlDeviceGetCurrentClocksThrottleReasons", device_, &reasons)) {
    record.Add("clock_reasons", static_cast<double>(reasons));
  }
  return record;
}

Record GpuMonitor::Describe() const { return Sample().value_or(Record{"gpu"}).Add("name", Model()); }

std::vector<Record> GpuMonitor::Processes() const {
  const std::string index = Describe().String("index");
  std::vector<Record> records;
  std::array<ProcessInfo, kMostProcesses> processes{};
  unsigned count = processes.size();
  if (!Call("nvmlDeviceGetComputeRunningProcesses", instance_ != nullptr ? instance_ : device_, &count,
            processes.data()))
    return records;
  for (unsigned i = 0; i < std::min(count, kMostProcesses); ++i) {
    Record process = Record{"gpu_process"}.Add("gpu", index).Add("pid", processes[i].pid);
    if (processes[i].memory_bytes != ~0ULL) process.Add("bytes", static_cast<double>(processes[i].memory_bytes));
    records.push_back(std::move(process));
  }
  return records;
}

std::string GpuMonitor::PathTo(const GpuMonitor& other) const {
  if (device_ == other.device_) return "";
  int status = -1;
  if (Call("nvmlDeviceGetP2PStatus", device_, other.device_, kNvlinkCapability, &status) && status == 0) return "NV";
  unsigned level = 0;
  if (!Call("nvmlDeviceGetTopologyCommonAncestor", device_, other.device_, &level)) return "";
  return std::array{"PIX", "PIX", "PXB", "PHB", "NODE", "SYS"}[std::min(level / 10, 5U)];
}

std::string GpuMonitor::Uuid() const {
  return instance_name_.empty() ? Text("nvmlDeviceGetUUID", device_) : instance_name_;
}

std::string GpuMonitor::Model() const { return Text("nvmlDeviceGetName", device_); }

std::string GpuMonitor::DriverVersion() const { return Text("nvmlSystemGetDriverVersion"); }

std::vector<GpuMonitor> GpuMonitor::All(const char* library) {
  const GpuMonitor first("0", library);
  unsigned count = 0;
  if (first.library_ == nullptr || !first.Call("nvmlDeviceGetCount_v2", &count)) return {};
  std::vector<GpuMonitor> gpus;
  for (unsigned index = 0; index < std::min(count, kMostGpus); ++index) {
    // A cgroup may bar some of them.
    if (GpuMonitor gpu(std::to_string(index), library); gpu.exists()) gpus.push_back(gpu);
  }
  return gpus;
}

}  // namespace paceline
