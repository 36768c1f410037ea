#include <algorithm>

#include "analysis/network.h"
#include "base/text.h"
#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "version-mismatch",
    .kind = FindingKind::kStops,
    .title = "The hosts run different versions",
    .detects = "Two processes or hosts of one job have different NCCL or torch versions.",
    .why =
        "NCCL's set-up messages change between releases. Mixed versions hang, or fail with errors that seem to be "
        "about the network: a truncated message, an unknown address family.",
    .fix = "Install the same torch build on every host; it brings its own NCCL.",
    .not_when = "The versions belong to two runs.",
};

constexpr std::string_view kHeadline = "The job's hosts run different versions.";

FindingBuilder& AddFix(FindingBuilder& finding, bool uses_nccl = true) {
  return finding.Fix("Install the same torch build everywhere. This must print the same on each host:",
                     {fmt::format("python -c 'import torch; print(torch.__version__{})'",
                                  uses_nccl ? ", torch.cuda.nccl.version()" : "")});
}

// What a package list holds need not be what a process loaded, so only like is compared with like.
bool CheckVersions(const RunAnalysis& run, std::string_view key, Findings& out) {
  std::vector<const Fact<Setting>*> firsts;
  for (const Fact<Setting>& other : run.facts.Of<Setting>()) {
    if (other.value.key != key) continue;
    const auto same_basis = std::ranges::find(firsts, other.basis, &Fact<Setting>::basis);
    if (same_basis == firsts.end()) {
      firsts.push_back(&other);
      continue;
    }
    const Fact<Setting>& first = **same_basis;
    const bool is_one_list = other.basis != Basis::kMeasured && other.source.file == first.source.file &&
                             other.scope.host == first.scope.host;
    if (is_one_list || CompareVersions(first.value.value, other.value.value) == 0) continue;
    FindingBuilder finding = run.Trains() && !run.Failed()
                                 ? out.AddHarmless(&run, "")
                                 : out.Add(&run, run.Failed() || key == kNccl, std::string(kHeadline));
    finding
        .Because(fmt::format("One host has {} {} and another {}{}.", key, first.value.value, other.value.value,
                             run.Trains() && !run.Failed() ? ", but the job trains" : ""))
        .Cite(&first)
        .Cite(&other)
        .Cite(run.facts.Find(EventKind::kAddressFamilyError))
        .Cite(run.facts.Find(EventKind::kMessageTruncated));
    AddFix(finding, !UsesNoNccl(run));
    return true;
  }
  return false;
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (const auto* event = run.facts.Find(EventKind::kVersionsDisagree)) {
    AddFix(
        out.Add(&run, true, std::string(kHeadline)).Because("NCCL itself found two versions in the job.").Cite(event));
  } else if (!CheckVersions(run, kNccl, out) && !CheckVersions(run, kTorch, out) &&
             run.facts.Has(EventKind::kAddressFamilyError)) {
    if (UsesNoNccl(run) || Contains(run.facts.Find(EventKind::kAddressFamilyError)->source.text, "ss_family")) {
      return out.Ask("Does gloo take IPv4 on one host and IPv6 on another?",
                     "On each host, name an interface that has an address of the same kind:",
                     {"export GLOO_SOCKET_IFNAME=" + SuggestInterface(study, run)});
    }
    out.Ask(
        "Do the hosts have the same NCCL? Its address family error comes from mixed versions or a missing interface.",
        "Run on each host:", {"python -c 'import torch; print(torch.cuda.nccl.version())'; ip -brief addr"});
  }
}

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  const bool works = TrialResult(probe, false) == "ok";
  for (const char* name : {"NCCL", "torch", "CUDA", "driver"}) {
    std::map<std::string, std::vector<std::string>> hosts;  // By version.
    std::map<std::string, Source> sources;
    for (const ProbedHost& host : probe.hosts) {
      const auto version = host.versions.find(name);
      if (version == host.versions.end()) continue;
      hosts[version->second.value].push_back(host.name);
      sources.try_emplace(version->second.value, version->second.source);
    }
    if (hosts.size() < 2) continue;
    std::vector<std::string> parts;
    parts.reserve(hosts.size());
    for (const auto& [version, names] : hosts) parts.push_back(fmt::format("{} on {}", version, NameHosts(names)));
    const bool is_nccl = name == kNccl && UseOf(probe, Library::kOfNccl) == Use::kLikely;
    const bool matters = is_nccl || name == kTorch;
    FindingBuilder finding =
        matters ? out.Add(nullptr, is_nccl && !works, std::string(kHeadline)) : out.AddHarmless(nullptr, "");
    for (const auto& [version, source] : sources) finding.Cite(source);
    AddFix(finding.Because(fmt::format("{} is {}.{}", name, Join(parts, ", but "),
                                       !matters ? " These need not agree."
                                       : works  ? " A plain all-reduce works, but DDP does more than that."
                                                : "")));
  }
}

}  // namespace

Check VersionMismatchCheck() {
  return {
      .explanation = kExplanation,
      .explains = {"collective-mismatch", "wrong-interface", "firewall-blocked", "world-size-mismatch", "stuck-rank"},
      .check_run = CheckRun,
      .check_probe = CheckProbe};
}

}  // namespace paceline
