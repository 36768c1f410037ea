#include "model/host_network.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstdlib>

#include "base/network_names.h"
#include "base/text.h"

namespace paceline {
namespace {

bool IsOnNetwork(const std::string& address, const std::string& network) {
  in_addr own{};
  in_addr base{};
  const int bits = std::atoi(std::string(After(network, "/")).c_str());
  return bits > 0 && bits <= 32 && inet_pton(AF_INET, address.c_str(), &own) == 1 &&
         inet_pton(AF_INET, std::string(Before(network, "/")).c_str(), &base) == 1 &&
         ntohl(own.s_addr ^ base.s_addr) >> (32 - bits) == 0;
}

}  // namespace

std::string HostNetwork::Variable(const std::string& name) const {
  return variables.contains(name) ? variables.at(name) : "";
}

const InterfaceAddress* HostNetwork::Find(const std::string& address) const {
  const auto found = std::ranges::find_if(addresses, [&](const InterfaceAddress& entry) {
    return entry.address == address || (IsLoopback(address) && IsLoopback(entry.address));
  });
  return found == addresses.end() ? nullptr : &*found;
}

std::vector<InterfaceAddress> HostNetwork::NcclPicks(bool is_from_2_28) const {
  const std::string family = Variable("NCCL_SOCKET_FAMILY");
  const auto matching = [&](std::string_view filter) {
    std::vector<InterfaceAddress> picks;
    for (const InterfaceAddress& entry : addresses) {
      const bool is_barred = entry.address == "::1" || (is_from_2_28 && !entry.is_running) ||
                             family == (Contains(entry.address, ":") ? "AF_INET" : "AF_INET6");
      const bool is_new = std::ranges::find(picks, entry.interface, &InterfaceAddress::interface) == picks.end();
      if (!is_barred && is_new && NcclAccepts(filter, entry.interface)) picks.push_back(entry);
    }
    return picks;
  };
  if (const std::string filter = Variable(VariableOf(Library::kOfNccl)); filter.size() > 1) return matching(filter);
  if (std::vector<InterfaceAddress> picks = matching("ib"); !picks.empty()) return picks;
  const std::string root(Before(Variable("NCCL_COMM_ID"), ":"));
  for (const InterfaceAddress& entry : addresses) {
    if (IsOnNetwork(root, entry.network)) return {entry};
  }
  for (const char* filter : {is_from_2_28 ? "^docker,lo,virbr" : "^docker,lo", "docker", "lo", "virbr"}) {
    if (std::vector<InterfaceAddress> picks = matching(filter); !picks.empty()) return picks;
  }
  return {};
}

std::vector<InterfaceAddress> HostNetwork::GlooPicks() const {
  const std::string names = Variable(VariableOf(Library::kOfGloo));
  std::vector<InterfaceAddress> picks;
  if (names.size() < 2) {
    const std::string address = own_address.empty() ? "127.0.0.1" : own_address;
    picks.push_back(Find(address) == nullptr ? InterfaceAddress() : *Find(address));
    picks[0].address = address;
    return picks;
  }
  for (const std::string_view name : Split(names, ",")) {
    const auto first = std::ranges::find(addresses, name, &InterfaceAddress::interface);
    if (first == addresses.end()) return {};
    picks.push_back(*first);
  }
  return picks;
}

std::string HostNetwork::ValueFor(Library library, const std::vector<InterfaceAddress>& picks) const {
  std::vector<std::string> names;
  bool is_prefix = false;
  for (const InterfaceAddress& pick : picks) {
    names.push_back(pick.interface);
    is_prefix |= std::ranges::any_of(addresses, [&](const InterfaceAddress& other) {
      return other.interface != pick.interface && other.interface.starts_with(pick.interface);
    });
  }
  return (library == Library::kOfNccl && is_prefix ? "=" : "") + Join(names, ",");
}

}  // namespace paceline
