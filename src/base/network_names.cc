#include "base/network_names.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace paceline {

bool IsLoopback(std::string_view address) {
  return StartsWithAny(address, {"127.", "::ffff:127."}) || IsOneOf(address, {"::1", "localhost"});
}

bool IsLinkLocal(std::string_view address) { return StartsWithAny(address, {"fe80:", "169.254."}); }

bool IsPrivateToHost(std::string_view address) {
  return IsLinkLocal(address) || StartsWithAny(address, {"172.17.0.", "172.18.0."}) || address == "192.168.122.1";
}

bool IsHigherAddress(const std::string& a, const std::string& b) {
  const int family = Contains(a, ":") ? AF_INET6 : AF_INET;
  std::array<unsigned char, sizeof(in6_addr)> first{};
  std::array<unsigned char, sizeof(in6_addr)> second{};
  return inet_pton(family, a.c_str(), first.data()) == 1 && inet_pton(family, b.c_str(), second.data()) == 1 &&
         first > second;
}

bool IsVirtualInterface(std::string_view name) {
  return name == "lo" || StartsWithAny(name, {"docker", "veth", "virbr", "br-", "cni", "flannel", "cali", "lxc", "lxd",
                                              "vmnet", "vbox"});
}

bool IsVpnInterface(std::string_view name) {
  return StartsWithAny(name, {"tun", "tap", "wg", "tailscale", "zt", "ppp"});
}

bool NcclAccepts(std::string_view filter, std::string_view name) {
  if (filter.size() < 2) return true;
  const bool negated = filter.starts_with('^');
  filter.remove_prefix(negated);
  const bool exact = filter.starts_with('=');
  filter.remove_prefix(exact);
  const auto matches = [&](std::string_view item) {
    item = Before(item, ":");
    return !item.empty() && (exact ? name == item : name.starts_with(item));
  };
  return std::ranges::any_of(Split(filter, ","), matches) != negated;
}

}  // namespace paceline
