#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/source.h"

namespace paceline {

enum class Library { kOfNccl, kOfGloo };
constexpr Library kLibraries[] = {Library::kOfNccl, Library::kOfGloo};

constexpr const char* NameOf(Library library) { return library == Library::kOfNccl ? "NCCL" : "gloo"; }
constexpr const char* VariableOf(Library library) {
  return library == Library::kOfNccl ? "NCCL_SOCKET_IFNAME" : "GLOO_SOCKET_IFNAME";
}

struct InterfaceAddress {
  std::string interface;
  std::string address;
  std::string network;  // `10.0.0.0/24`
  int mtu = 0;
  double megabits = 0;  // Of a real card; 0 otherwise.
  bool is_running = true;
  Source source;
};

// All that NCCL and gloo look at when they pick an interface.
struct HostNetwork {
  std::vector<InterfaceAddress> addresses;  // In the kernel's order.
  std::map<std::string, std::string> variables;
  std::string own_address;  // The first one of the host's own name that it can bind; empty if there is none.

  // Empty if it is not set.
  std::string Variable(const std::string& name) const;
  // All of 127/8 belongs to lo. Null for another host's address.
  const InterfaceAddress* Find(const std::string& address) const;

  // The first carries the set-up, and any may carry data. From 2.28, NCCL passes over more.
  std::vector<InterfaceAddress> NcclPicks(bool is_from_2_28) const;
  std::vector<InterfaceAddress> GlooPicks() const;
  // The value of the library's variable that picks these and no others.
  std::string ValueFor(Library library, const std::vector<InterfaceAddress>& picks) const;
};

}  // namespace paceline
