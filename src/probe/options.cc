#include "probe/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/network_names.h"
#include "base/text.h"
#include "base/units.h"
#include "host/host_facts.h"
#include "recording/probe_format.h"

namespace paceline {
namespace {

constexpr int kDynamicRendezvousPort = 29400;
constexpr int kLastPort = 65535;

// What a launcher says, under the names of torchrun's flags.
using Place = std::map<std::string, std::string>;

std::string FirstOf(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (!Variable(name).empty()) return std::string(Variable(name));
  }
  return "";
}

// `gpu[03-05,09],login` gives `gpu03`.
std::string FirstNode(std::string_view list) {
  std::string name;
  for (; !list.empty() && list[0] != ','; list.remove_prefix(1)) {
    if (list[0] != '[') {
      name += list[0];
      continue;
    }
    name += list.substr(1, list.find_first_of("-,]") - 1);
    list.remove_prefix(std::min(list.find(']'), list.size() - 1));
  }
  return name;
}

// Open MPI lists the addresses of mpirun's own host: `123.0;tcp://172.17.0.1,10.0.0.5:40000`.
std::string MpirunsAddress() {
  const std::vector<std::string_view> addresses =
      Split(Before(After(Variable("OMPI_MCA_orte_hnp_uri"), "tcp://"), ":"), ",");
  const auto shared =
      std::ranges::find_if(addresses, [](auto text) { return !IsLoopback(text) && !IsPrivateToHost(text); });
  return std::string(shared == addresses.end() ? "" : *shared);
}

Place PlaceFromMpi() {
  const int size = ParseInt(FirstOf({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})).value_or(1);
  const int here = std::max(1, ParseInt(FirstOf({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"})).value_or(1));
  return {{"nnodes", std::to_string(size == here ? 1 : (size + here - 1) / here)},
          {"nproc-per-node", here > 1 ? std::to_string(here) : ""},
          {"local-rank", FirstOf({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"})},
          {"master-addr", MpirunsAddress()}};
}

Place PlaceFromLauncher() {
  if (!Variable("GROUP_WORLD_SIZE").empty()) {
    return {{"nnodes", FirstOf({"GROUP_WORLD_SIZE"})},
            {"node-rank", FirstOf({"GROUP_RANK"})},
            {"nproc-per-node", FirstOf({"LOCAL_WORLD_SIZE"})},
            {"local-rank", FirstOf({"LOCAL_RANK"})}};
  }
  if (!FirstOf({"OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"}).empty()) return PlaceFromMpi();
  // sbatch sets most of Slurm's variables too, but only srun starts us on every node.
  if (!Variable("SLURM_STEP_NUM_NODES").empty()) {
    const int tasks = ToInt(LeadingNumber(Variable("SLURM_STEP_TASKS_PER_NODE")).value_or(1));
    return {{"nnodes", FirstOf({"SLURM_STEP_NUM_NODES"})},
            {"node-rank", FirstOf({"SLURM_NODEID"})},
            {"nproc-per-node", tasks > 1 ? std::to_string(tasks) : ""},
            {"local-rank", FirstOf({"SLURM_LOCALID"})},
            {"master-addr", FirstNode(FirstOf({"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"}))}};
  }
  return {{"nnodes", FirstOf({"PET_NNODES"})},
          {"node-rank", FirstOf({"PET_NODE_RANK"})},
          {"nproc-per-node", FirstOf({"PET_NPROC_PER_NODE"})},
          {"master-addr", FirstOf({"PET_MASTER_ADDR"})},
          {"master-port", FirstOf({"PET_MASTER_PORT"})},
          {"rdzv-endpoint", FirstOf({"PET_RDZV_ENDPOINT"})}};
}

int Count(const std::string& flag, std::string_view text, int least, int most) {
  const std::optional<int> count = ParseInt(text);
  if (!count || count < least || count > most)
    throw Error(fmt::format("--{} cannot be '{}'. Give a number from {} to {}.", flag, text, least, most));
  return *count;
}

// `host`, `host:port` or `[fd00::1]:port`.
void SplitEndpoint(Place& place) {
  const std::string endpoint = place["rdzv-endpoint"];
  const size_t colon = endpoint.rfind(':');
  const bool has_port = colon != std::string::npos && !endpoint.ends_with(']');
  place["master-addr"] = Trim(has_port ? endpoint.substr(0, colon) : endpoint, "[]");
  place["master-port"] = has_port ? endpoint.substr(colon + 1) : std::to_string(kDynamicRendezvousPort);
}

}  // namespace

void FindPlace(const std::map<std::string, std::string>& flags, ProbeOptions& options) {
  Place place = PlaceFromLauncher();
  for (const auto& [name, variable] : {std::pair{"master-addr", "MASTER_ADDR"}, {"master-port", "MASTER_PORT"}}) {
    if (!Variable(variable).empty() && Variable("PET_MASTER_ADDR").empty()) place[name] = Variable(variable);
    if (!Variable("GROUP_WORLD_SIZE").empty()) place[name] = Variable(variable);
  }
  if (flags.contains("master-addr")) place.erase("rdzv-endpoint");
  for (const auto& [name, value] : flags) place[name] = value;
  if (!place["rdzv-endpoint"].empty()) SplitEndpoint(place);
  if (place.contains("standalone")) place["nnodes"] = place["node-rank"] = "";
  if (IsOneOf(place["rdzv-backend"], {"c10d", "etcd"})) place["node-rank"] = "";  // torchrun ignores it then.

  // Of an elastic range, the most.
  const std::string hosts = place["nnodes"].substr(place["nnodes"].find(':') + 1);
  if (!hosts.empty()) options.hosts = Count("nnodes", hosts, 1, kMostProbedHosts);
  if (!place["node-rank"].empty()) options.index = Count("node-rank", place["node-rank"], 0, options.hosts - 1);
  if (!IsOneOf(place["nproc-per-node"], {"", "gpu", "auto", "cpu"}))
    options.ranks = Count("nproc-per-node", place["nproc-per-node"], 1, kMostProbedHosts);
  if (!place["master-port"].empty()) options.port = Count("master-port", place["master-port"], 1, kLastPort);
  options.is_spare_process = ParseInt(place["local-rank"]) > 0;
  if (options.hosts == 1) return;
  if (place["master-addr"].empty())
    throw Error("nothing names the first host. Give --master-addr, or set MASTER_ADDR on every host.");
  options.master = place["master-addr"];
  options.launcher_has_met = !flags.contains("master-port") && options.port < kLastPort &&
                             ParseSwitch(Variable("TORCHELASTIC_USE_AGENT_STORE")).value_or(false);
  options.port += options.launcher_has_met ? 1 : 0;
}

}  // namespace paceline
