#include <algorithm>

#include "analysis/network.h"
#include "base/text.h"
#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "interface-not-found",
    .kind = FindingKind::kStops,
    .title = "The named network interface does not exist",
    .detects =
        "NCCL reports \"no socket interface found\", gloo cannot find an address, or no interface in the host's "
        "address list fits the variable.",
    .why =
        "NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME have no fallback. NCCL takes prefixes, so en0 does not match eno1; "
        "gloo takes exact names.",
    .fix = "Set the variable, on each host, to a name that `ip -brief addr` shows there with an address, or unset it.",
    .not_when = "The job trains, or the address list is another host's.",
};

bool Accepts(const Setting& filter, std::string_view name) {
  if (filter.key == "NCCL_SOCKET_IFNAME") return NcclAccepts(filter.value, name);
  const std::vector<std::string_view> names = Split(filter.value, ",");
  return std::ranges::find(names, name) != names.end();
}

// An address of a host on which nothing fits the filter. Each file's list is taken as one host's.
const Fact<Interface>* FindHostWithout(const Study& study, const Setting& filter) {
  const std::vector<Fact<Interface>>& listed = study.machine.Of<Interface>();
  for (const Fact<Interface>& shown : listed) {
    if (shown.value.address.empty() || IsVirtualInterface(shown.value.name)) continue;
    const auto fits = [&](const Fact<Interface>& other) {
      return other.source.file == shown.source.file && !other.value.address.empty() &&
             Accepts(filter, other.value.name);
    };
    if (std::ranges::none_of(listed, fits)) return &shown;
  }
  return nullptr;
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (run.Trains()) return;
  const auto* error = run.facts.Find(EventKind::kNoInterface);
  std::vector<const Fact<Setting>*> filters;
  for (const Fact<Setting>& setting : run.facts.Of<Setting>()) {
    if (setting.value.key.ends_with("_SOCKET_IFNAME") && !Contains(setting.value.value, "$"))
      filters.push_back(&setting);
  }
  const auto unmet = std::ranges::find_if(
      filters, [&](const auto* filter) { return FindHostWithout(study, filter->value) != nullptr; });
  // Hosts with different values cannot be paired with their address lists.
  const bool hosts_agree =
      std::ranges::all_of(filters, [&](const auto* filter) { return filter->value.value == filters[0]->value.value; });
  const bool is_unmet = unmet != filters.end() && hosts_agree && !run.facts.Has(EventKind::kNcclInitComplete);
  if (error == nullptr && !is_unmet) return;

  const Fact<Setting>* filter = unmet != filters.end() ? *unmet : filters.empty() ? nullptr : filters[0];
  const bool is_gloo = filter != nullptr ? filter->value.key.starts_with("GLOO") : !error->value.subject.empty();
  out.Add(&run, error != nullptr || run.Failed(),
          "The job cannot start: it is told to use an interface that is not there.")
      .Because(filter != nullptr ? fmt::format("{}={} matches no interface that has an address.", filter->value.key,
                                               filter->value.value)
                                 : "No interface with an address passes the filter.")
      .Cite(error)
      .Cite(filter)
      .Cite(filter != nullptr ? FindHostWithout(study, filter->value) : nullptr)
      .Fix(
          "Names may differ from host to host. On each, take one from `ip -brief addr`, or let `paceline probe` find "
          "it:",
          {fmt::format("export {}_SOCKET_IFNAME={}", is_gloo ? "GLOO" : "NCCL", SuggestInterface(study, run))});
}

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  const ProbedHosts hosts(probe);
  const std::vector<FaultyChoice> faults = hosts.With(Fault::kMissing);
  if (faults.empty()) return;
  const HostNetwork& network = faults[0].host.network;
  std::vector<std::string> names;
  for (const InterfaceAddress& entry : network.addresses) {
    if (entry.is_running) names.push_back(entry.interface);
  }
  const char* variable = VariableOf(faults[0].library);
  AddFaultyChoices(
      hosts, faults, true,
      fmt::format("{} cannot start: it is told to use an interface that is not there.", NameOf(faults[0].library)),
      fmt::format("{}={} matches no interface on {}. {} has {}.", variable, network.Variable(variable),
                  NameHosts(faults), faults[0].host.name, NameHosts(names)),
      out)
      .Cite(network.addresses[0].source);
}

}  // namespace

Check InterfaceNotFoundCheck() {
  return {.explanation = kExplanation,
          .explains = {"wrong-interface", "rendezvous-unreachable", "world-size-mismatch", "stuck-rank",
                       "version-mismatch", "firewall-blocked"},
          .check_run = CheckRun,
          .check_probe = CheckProbe};
}

}  // namespace paceline
