#include "probe/survey.h"

#include <dlfcn.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "host/host_facts.h"
#include "host/interfaces.h"
#include "host/system_calls.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostAddresses = 256;

void AddNetwork(Records& records) {
  HostNetwork network = ReadHostNetwork();
  network.addresses.resize(std::min(network.addresses.size(), kMostAddresses));
  records.push_back(Record{"name"}.Add("resolves_to", network.own_address));
  for (const InterfaceAddress& entry : network.addresses) {
    Record& record = records.emplace_back(Record{"address"});
    record.Add("interface", entry.interface)
        .Add("address", entry.address)
        .Add("network", entry.network)
        .Add("mtu", entry.mtu);
    if (entry.megabits > 0) record.Add("mbit", entry.megabits);
    if (!entry.is_running) record.Add("down", 1);
  }
  for (const auto& [name, value] : network.variables)
    records.push_back(Record{"variable"}.Add("name", name).Add("value", value));
}

void AddGpus(const std::vector<GpuMonitor>& gpus, Records& records) {
  if (gpus.empty()) return;
  records.push_back(Record{"version"}.Add("name", "driver").Add("value", gpus[0].DriverVersion()));
  std::vector<std::string> indices;
  for (const GpuMonitor& gpu : gpus) {
    const std::string index = records.emplace_back(gpu.Describe()).String("index");
    for (Record& process : gpu.Processes()) records.push_back(std::move(process));
    for (size_t i = 0; i < indices.size(); ++i) {
      if (const std::string kind = gpus[i].PathTo(gpu); !kind.empty())
        records.push_back(Record{"gpu_path"}.Add("a", indices[i]).Add("b", index).Add("kind", kind));
    }
    indices.push_back(index);
  }
}

}  // namespace

std::vector<GpuMonitor> VisibleGpus() {
  std::vector<GpuMonitor> all = GpuMonitor::All();
  const char* names = std::getenv("CUDA_VISIBLE_DEVICES");
  if (names == nullptr) return all;
  // CUDA counts the fastest card first, and NVML by the bus. They agree where the cards are alike.
  const bool orders_agree =
      Variable("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" ||
      std::ranges::all_of(all, [&](const GpuMonitor& gpu) { return gpu.Model() == all[0].Model(); });
  std::vector<GpuMonitor> visible;
  const auto find = [&](std::string_view name) -> std::optional<GpuMonitor> {
    const bool is_number = !name.empty() && IsDigit(name[0]);
    if (name.starts_with("MIG-")) return GpuMonitor(std::string(name));
    if (is_number && !orders_agree) return GpuMonitor("cuda:" + std::to_string(visible.size()));
    size_t position = 0;
    const auto named = std::ranges::find_if(all, [&](const GpuMonitor& gpu) {
      return name == std::to_string(position++) || (name.starts_with("GPU-") && gpu.Uuid().starts_with(name));
    });
    return named == all.end() ? std::nullopt : std::optional(*named);
  };
  // CUDA stops at the first name that fits no device.
  for (const std::string_view name : Split(names, ",")) {
    const std::optional<GpuMonitor> gpu = find(name);
    if (!gpu || !gpu->exists()) break;
    visible.push_back(*gpu);
  }
  return visible;
}

Records SurveyRdma(const fs::path& root) {
  Records records;
  for (const fs::path& device : EntriesOf(root / "sys/class/infiniband")) {
    for (const fs::path& port : EntriesOf(device / "ports")) {
      records.push_back(Record{"rdma"}
                            .Add("device", device.filename().string() + ":" + port.filename().string())
                            .Add("active", Contains(ReadSmallFile(port / "state"), "ACTIVE") ? 1 : 0)
                            .Add("rate", Trim(ReadSmallFile(port / "rate"), "\n")));
    }
  }
  if (records.empty()) return records;
  if (EntriesOf(root / "dev/infiniband").empty()) {
    records.push_back(Record{"verbs"}.Add("lacks", "files"));
  } else if (dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    records.push_back(Record{"verbs"}.Add("lacks", "library"));
  }
  return records;
}

Records SurveyHost(const std::vector<GpuMonitor>& gpus, int ranks) {
  Record machine{"machine"};
  machine.Add("ranks", ranks > 0 ? ranks : std::max(1, static_cast<int>(gpus.size()))).Add("cpus", UsableCpus());
  if (struct statvfs shm{}; statvfs("/dev/shm", &shm) == 0 && shm.f_blocks > 0)
    machine.Add("shm_bytes", static_cast<double>(shm.f_bavail * shm.f_frsize));
  Records records = {machine.Add("id", NetworkIdentity())};
  AddNetwork(records);
  for (const Record& record : SurveyRdma()) records.push_back(record);
  AddGpus(gpus, records);
  return records;
}

}  // namespace paceline
