#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "analysis/study.h"
#include "base/network_names.h"

namespace paceline {

// A real interface with an IPv4 address, to offer in a fix; a placeholder if the input shows none.
std::string SuggestInterface(const Study& study, const RunAnalysis& run);

constexpr const char* kProbeCommand = "paceline probe --nnodes N --node-rank R --master-addr FIRST_HOST";

struct LinkRate {
  double bits_per_second;  // Goodput.
  bool is_measured;
  Source source;
};

// The rate between the run's hosts: given by a flag, measured, stated, or the card's. Empty if the run uses RDMA and
// only TCP was measured.
std::optional<LinkRate> RateBetweenHosts(const Study& study, const RunAnalysis& run);

// What the link could carry, where NCCL's TCP gets under half of that: one socket, served by one CPU, fills no fast
// card.
std::optional<LinkRate> RateBeyondSockets(const Study& study, const RunAnalysis& run, double bits_per_second);

// Then advice about NCCL is of no use.
bool UsesNoNccl(const RunAnalysis& run);

}  // namespace paceline
