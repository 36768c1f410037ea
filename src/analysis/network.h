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

}  // namespace paceline
