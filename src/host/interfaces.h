#pragma once

#include <string>
#include <vector>

#include "model/host_network.h"

struct sockaddr;

namespace paceline {

// In digits. IPv4 within IPv6 is given as IPv4.
std::string AddressText(const sockaddr* address);

std::vector<InterfaceAddress> ListAddresses();
// With the variables of the environment and of NCCL's files.
HostNetwork ReadHostNetwork();
// This host's own address on the route to another; empty if there is none. It sends nothing.
std::string AddressTowards(const std::string& host);

// What the kernel knows of an address on one of this host's segments.
enum class Neighbour { kUnknown, kAnswers, kSilent };
Neighbour NeighbourAt(const std::string& address);

}  // namespace paceline
