#pragma once

#include "analysis/probed_hosts.h"
#include "checks/check.h"

namespace paceline {

// A cause, a suspect or harmless, by how likely the job is to use that library. It cites them and gives the settings.
FindingBuilder AddFaultyChoices(const ProbedHosts& hosts, const std::vector<FaultyChoice>& faults, bool decides,
                                std::string headline, std::string summary, Findings& out);
// Blames the ranks that the host with this index would run.
void BlameHost(const Probe& probe, int index, FindingBuilder& finding);

}  // namespace paceline
