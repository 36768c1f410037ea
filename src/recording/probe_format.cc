#include "recording/probe_format.h"

#include <algorithm>
#include <utility>

namespace paceline {
namespace {

constexpr double kMega = 1e6;
// Bounds on what later passes compare with each other.
constexpr size_t kMostOfOneHost = 256;
constexpr size_t kMostBetweenHosts = 50000;

Contact ToContact(std::string_view name) {
  const auto* found = std::ranges::find(kContactNames, name);
  return found == kContactNames.end() ? Contact::kFiltered : static_cast<Contact>(found - kContactNames.begin());
}

template <typename T>
void Keep(size_t& limit_passed, std::vector<T>& list, T item, size_t most = kMostOfOneHost) {
  if (list.size() < most) {
    list.push_back(std::move(item));
  } else {
    limit_passed = most;
  }
}

void AddGpuRecord(const Record& record, const Source& source, ProbedHost& host, size_t& limit_passed) {
  const auto gpu =
      std::ranges::find(host.gpus, record.Whole(record.type == "gpu" ? "index" : "gpu"), &ProbedGpu::index);
  if (record.type == "gpu" && gpu == host.gpus.end())
    Keep(limit_passed, host.gpus, {record.Whole("index"), record.String("name")});
  if (record.type == "gpu_process" && gpu != host.gpus.end()) Keep(limit_passed, gpu->processes, source);
  if (record.type == "gpu_path") {
    constexpr std::array<std::string_view, 7> kNearestFirst = {"", "NV", "PIX", "PXB", "PHB", "NODE", "SYS"};
    if (std::ranges::find(kNearestFirst, record.Text("kind")) >
        std::ranges::find(kNearestFirst, host.farthest_gpu_path))
      host.farthest_gpu_path = record.Text("kind");
  }
}

void AddHostRecord(const Record& record, const Source& source, ProbedHost& host, size_t& limit_passed) {
  const std::string& type = record.type;
  if (type == "meeting") {
    host.rendezvous = ToContact(record.Text("result"));
    host.rendezvous_source = source;
    if (host.rendezvous == Contact::kLost) return;
    host.master_address = record.Text("master");
    host.path_address = record.Text("own");
    host.seen_address = record.Text("seen_as");
  } else if (type == "machine") {
    host.ranks = std::clamp(record.Whole("ranks"), 1, static_cast<int>(kMostOfOneHost));
    host.machine = record.Text("id");
    host.cpus = record.Number("cpus");
    host.shm_bytes = record.Find("shm_bytes");
    host.machine_source = source;
  } else if (type == "name") {
    host.network.own_address = record.Text("resolves_to");
    host.name_source = source;
  } else if (type == "address") {
    Keep(limit_passed, host.network.addresses,
         {record.String("interface"), record.String("address"), record.String("network"), record.Whole("mtu"),
          record.Number("mbit"), record.Number("down") == 0, source});
  } else if (type == "variable") {
    host.network.variables[record.String("name")] = record.Text("value");
    host.variable_sources[record.String("name")] = source;
  } else if (type == "version") {
    host.versions[record.String("name")] = {record.String("value"), source};
  } else if (type == "rdma") {
    if (record.Number("active") > 0) Keep(limit_passed, host.active_rdma_ports, source);
  } else if (type == "verbs") {
    host.rdma_lack = {record.String("lacks"), source};
  } else if (type == "torch") {
    host.devices = std::min(record.Whole("devices"), static_cast<int>(kMostOfOneHost));
  } else if (type == "product") {
    Keep(limit_passed, host.products,
         {record.String("device"), record.String("model"), record.Number("gflops"), source});
  } else if (type == "trial") {
    Keep(limit_passed, host.trials,
         {record.String("backend"), record.Number("p2p_off") > 0, record.String("result"), record.String("stage"),
          record.String("error"), record.Number("mbit") * kMega, source});
  } else if (type == "untried") {
    host.untried = record.Text("why");
  } else {
    AddGpuRecord(record, source, host, limit_passed);
  }
}

void AddTransfer(const Record& record, Transfer transfer, Probe& probe, size_t& limit_passed) {
  transfer.address = record.Text("address");
  transfer.bits_per_second = record.Number("mbit") * kMega;
  transfer.latency_seconds = record.Number("rtt_us") / kMega;
  transfer.was_alone = record.Number("alone") > 0;
  transfer.needs_small_packets = record.Number("small_packets") > 0;
  if (record.type == "card") return Keep(limit_passed, probe.cards, std::move(transfer));
  const auto earlier = std::ranges::find_if(
      probe.links, [&](const Transfer& link) { return link.from == transfer.from && link.to == transfer.to; });
  if (earlier == probe.links.end()) return Keep(limit_passed, probe.links, std::move(transfer), kMostBetweenHosts / 10);
  // Other traffic can only lower a rate.
  earlier->was_alone = transfer.was_alone |= earlier->was_alone;
  if (transfer.bits_per_second > earlier->bits_per_second) *earlier = std::move(transfer);
}

}  // namespace

size_t AddToProbe(const Record& record, const Source& source, Probe& probe) {
  size_t limit_passed = 0;
  const auto position = [&](std::string_view key) -> size_t {
    return std::ranges::find(probe.hosts, record.Text(key), &ProbedHost::name) - probe.hosts.begin();
  };
  const size_t host = position("host");
  if (record.type == kProbeMagic) {
    probe.expected_hosts = std::clamp(record.Whole("hosts"), 1, kMostProbedHosts);
    probe.master = record.Text("master");
    probe.port = record.Whole("port");
    probe.backend = record.Text("backend");
    probe.launcher_has_met = record.Number("launcher_has_met") > 0;
    probe.source = source;
  } else if (host == probe.hosts.size()) {
    if (record.type != "host") return 0;
    Keep(limit_passed, probe.hosts,
         {.name = record.String("host"),
          .index = std::min(record.Whole("index"), kMostProbedHosts),
          .expected_hosts = record.Whole("hosts"),
          .source = source},
         kMostProbedHosts);
  } else if (const size_t to = position("to"); record.type == "reach" && to < probe.hosts.size()) {
    Keep(limit_passed, probe.reaches, {host, to, record.String("address"), ToContact(record.Text("result")), source},
         kMostBetweenHosts);
  } else if ((record.type == "link" || record.type == "card") && to < probe.hosts.size()) {
    AddTransfer(record, {.from = host, .to = to, .source = source}, probe, limit_passed);
  } else {
    AddHostRecord(record, source, probe.hosts[host], limit_passed);
  }
  return limit_passed;
}

Probe ToProbe(const std::vector<Record>& records) {
  Probe probe;
  for (const Record& record : records) AddToProbe(record, {}, probe);
  return probe;
}

}  // namespace paceline
