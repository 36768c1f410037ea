#include "host/interface_fix.h"

#include <algorithm>

#include "base/network_names.h"

namespace paceline {
namespace {

bool IsLocalOnly(const InterfaceAddress& entry) {
  return !entry.is_running || IsVirtualInterface(entry.interface) || IsLoopback(entry.address) ||
         IsLinkLocal(entry.address);
}

// On the master itself, whose name may point at loopback or a bridge, the route says nothing.
const InterfaceAddress* WayOut(const HostNetwork& network, const std::string& own, const std::string& by_default) {
  if (own.empty()) return nullptr;
  if (!IsLoopback(own) && !(IsPrivateToHost(own) && own == network.own_address)) return network.Find(own);
  const InterfaceAddress* only = nullptr;
  for (const InterfaceAddress& entry : network.addresses) {
    if (IsLocalOnly(entry)) continue;
    if (only != nullptr && only->interface != entry.interface) return network.Find(by_default);
    if (only == nullptr) only = &entry;
  }
  return only;
}

}  // namespace

std::optional<InterfaceFix> FixInterface(const HostNetwork& network, Library library, const std::string& own_address,
                                         const std::string& default_address) {
  const InterfaceAddress* way = WayOut(network, own_address, default_address);
  if (way == nullptr || !network.Variable(VariableOf(library)).empty()) return std::nullopt;
  // The older NCCL picks all that the newer does.
  std::vector<InterfaceAddress> picks = library == Library::kOfNccl ? network.NcclPicks(false) : network.GlooPicks();
  const auto is_wrong = [&](const InterfaceAddress& pick) {
    return pick.interface != way->interface && IsLocalOnly(pick);
  };
  const auto wrong = std::ranges::find_if(picks, is_wrong);
  if (wrong == picks.end()) return std::nullopt;
  InterfaceFix fix{.replaced = wrong->interface + " (" + wrong->address + ")"};
  std::erase_if(picks, is_wrong);
  if (picks.empty()) picks = {*way};
  fix.value = network.ValueFor(library, picks);
  return fix;
}

}  // namespace paceline
