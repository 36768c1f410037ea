#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace paceline {

// Transfers that run at once, from one host to another. No host is in two of them.
using Round = std::vector<std::pair<size_t, size_t>>;

// Up to this many hosts, each transfer has the network to itself.
constexpr size_t kMostHostsMeasuredAlone = 4;
// Each host is measured against at most this many others.
constexpr size_t kMostPartners = 7;

// Both directions of each pair that is measured.
std::vector<Round> ScheduleLinks(size_t hosts);

}  // namespace paceline
