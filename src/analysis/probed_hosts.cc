#include "analysis/probed_hosts.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace paceline {
namespace {

constexpr size_t kMostHostsNamed = 4;
constexpr size_t kLongestCommentBytes = 60;

std::vector<std::string> ExportsOf(const HostPlan& plan) {
  std::vector<std::string> lines;
  for (const auto& [name, value] : plan.settings) lines.push_back(fmt::format("export {}={}", name, ShellQuote(value)));
  return lines;
}

// A comment has no quoting, so nothing in it may end the line.
std::string CommentFor(const ProbedHost& host) {
  std::string name = host.name.substr(0, kLongestCommentBytes);
  std::ranges::replace_if(
      name, [](char c) { return !IsWordChar(c) && c != '-' && c != '.' && c != '+'; }, '_');
  return "# " + name;
}

std::vector<std::string> NamesOf(const std::vector<InterfaceAddress>& picks) {
  std::vector<std::string> names;
  names.reserve(picks.size());
  for (const InterfaceAddress& pick : picks) names.push_back(pick.interface);
  return names;
}

}  // namespace

std::vector<FaultyChoice> ProbedHosts::With(Fault fault) const {
  std::vector<FaultyChoice> faults;
  for (const Use use : {Use::kLikely, Use::kUnlikely, Use::kUnused}) {
    for (const Library library : kLibraries) {
      for (size_t i = 0; UseOf(probe_, library) == use && i < plans_.size(); ++i) {
        if (plans_[i][library].fault == fault) faults.push_back({probe_.hosts[i], library, plans_[i][library]});
      }
    }
  }
  return faults;
}

std::vector<std::string> ProbedHosts::Exports() const {
  if (std::ranges::all_of(plans_, [&](const HostPlan& plan) { return plan.settings == plans_[0].settings; }))
    return ExportsOf(plans_[0]);
  std::vector<std::string> lines;
  for (size_t i = 0; i < plans_.size(); ++i) {
    if (!plans_[i].settings.empty()) lines.push_back(CommentFor(probe_.hosts[i]));
    for (std::string& line : ExportsOf(plans_[i])) lines.push_back(std::move(line));
  }
  return lines;
}

std::vector<HostSummary> ProbedHosts::Summaries() const {
  std::vector<HostSummary> summaries;
  for (size_t i = 0; i < plans_.size(); ++i) {
    const ProbedHost& host = probe_.hosts[i];
    HostSummary& summary =
        summaries.emplace_back(HostSummary{.name = host.name,
                                           .index = host.index,
                                           .address = plans_[i].best ? plans_[i].best->address : "",
                                           .nccl_interfaces = NamesOf(plans_[i][Library::kOfNccl].picks),
                                           .cpus = host.cpus,
                                           .shm_bytes = host.shm_bytes,
                                           .farthest_gpu_path = host.farthest_gpu_path,
                                           .exports = ExportsOf(plans_[i])});
    if (!host.network.addresses.empty()) summary.gloo_interfaces = NamesOf(plans_[i][Library::kOfGloo].picks);
    for (const ProbedGpu& gpu : host.gpus) summary.gpus.push_back(gpu.name);
    for (const auto& [name, version] : host.versions) summary.versions[name] = version.value;
  }
  return summaries;
}

std::string NameHosts(std::vector<std::string> names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  if (names.size() > kMostHostsNamed) {
    names[kMostHostsNamed - 1] = fmt::format("{} more", names.size() - kMostHostsNamed + 1);
    names.resize(kMostHostsNamed);
  }
  if (names.size() < 2) return Join(names, "");
  return Join({names.begin(), names.end() - 1}, ", ") + " and " + names.back();
}

std::string NameHosts(const std::vector<FaultyChoice>& faults) {
  std::vector<std::string> names;
  for (const FaultyChoice& fault : faults) {
    if (fault.library == faults[0].library) names.push_back(fault.host.name);
  }
  return NameHosts(std::move(names));
}

const ProbedHost* FailedToJoin(const Probe& probe, std::initializer_list<Contact> reasons) {
  return std::ranges::find(reasons, probe.hosts[0].rendezvous) == reasons.end() ? nullptr : probe.hosts.data();
}

}  // namespace paceline
