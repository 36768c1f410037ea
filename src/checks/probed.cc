#include "checks/probed.h"

#include <algorithm>

namespace paceline {

FindingBuilder AddFaultyChoices(const ProbedHosts& hosts, const std::vector<FaultyChoice>& faults, bool decides,
                                std::string headline, std::string summary, Findings& out) {
  const Use use = UseOf(hosts.probe(), faults[0].library);
  if (faults[0].choice.failure != nullptr && faults[0].choice.is_never_dialled) {
    decides = false;
    headline = fmt::format("gloo gives out an address of {} that the other hosts cannot reach.", faults[0].host.name);
    summary += " It should connect all the same, since the host with the higher address dials, and that is this one.";
  }
  if (use == Use::kUnlikely) summary += " A job that uses only NCCL is not affected.";
  if (use == Use::kUnused) summary += fmt::format(" A job on {} is not affected.", hosts.probe().backend);
  FindingBuilder finding = use == Use::kUnused ? out.AddHarmless(nullptr, "")
                                               : out.Add(nullptr, decides && use == Use::kLikely, std::move(headline));
  for (const auto& [host, library, choice] : faults) {
    if (const auto named = host.variable_sources.find(VariableOf(library)); named != host.variable_sources.end()) {
      finding.Cite(named->second);
    } else if (library == Library::kOfGloo) {
      finding.Cite(host.name_source);
    }
    if (choice.failure != nullptr) finding.Cite(choice.failure->source);
  }
  return finding.Because(std::move(summary)).Fix("Before starting the job, set:", hosts.Exports());
}

void BlameHost(const Probe& probe, int index, FindingBuilder& finding) {
  const auto ranks_on = [&](int other) {
    const auto host = std::ranges::find(probe.hosts, other, &ProbedHost::index);
    return (host == probe.hosts.end() ? probe.hosts[0] : *host).ranks;
  };
  int first = 0;
  for (int other = 0; other < index; ++other) first += ranks_on(other);
  for (int local = 0; local < ranks_on(index); ++local) finding.Blame(first + local);
}

}  // namespace paceline
