#include "tune/networks.h"

#include <algorithm>

#include "analysis/network.h"
#include "base/network_names.h"
#include "base/text.h"
#include "host/interfaces.h"

namespace paceline {

std::vector<std::string> OwnNetworks() {
  std::vector<InterfaceAddress> addresses = ListAddresses();
  std::ranges::stable_sort(addresses, std::greater(), &InterfaceAddress::megabits);
  std::vector<std::string> networks;
  for (const InterfaceAddress& entry : addresses) {
    if (entry.is_running && Contains(entry.address, ".") && !IsLoopback(entry.address) &&
        !IsPrivateToHost(entry.address) && !IsVirtualInterface(entry.interface) && !IsVpnInterface(entry.interface))
      networks.push_back(entry.network);
  }
  return networks;
}

std::vector<std::string> UnusedNetworks(const RunAnalysis& run) {
  const Library library = UsesNoNccl(run) ? Library::kOfGloo : Library::kOfNccl;
  HostNetwork network = ReadHostNetwork();
  // A launch script may set it.
  if (const std::string_view value = run.facts.Value(VariableOf(library)); !value.empty())
    network.variables[VariableOf(library)] = value;
  const std::vector<InterfaceAddress> used =
      library == Library::kOfGloo ? network.GlooPicks() : network.NcclPicks(false);
  std::vector<std::string> networks = OwnNetworks();
  // Where it uses several, one alone may be faster.
  if (used.size() == 1) std::erase(networks, used[0].network);
  return networks;
}

}  // namespace paceline
