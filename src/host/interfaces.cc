#include "host/interfaces.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <fstream>
#include <span>

#include "base/text.h"
#include "host/host_facts.h"

namespace paceline {
namespace {

std::span<const unsigned char> BytesOf(const sockaddr* address) {
  if (address->sa_family == AF_INET6) return reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr.s6_addr;
  return {reinterpret_cast<const unsigned char*>(&reinterpret_cast<const sockaddr_in*>(address)->sin_addr), 4};
}

std::string TextOf(std::span<const unsigned char> bytes) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(bytes.size() == 4 ? AF_INET : AF_INET6, bytes.data(), text.data(), text.size());
  return text.data();
}

std::string NetworkOf(const ifaddrs& entry) {
  if (entry.ifa_netmask == nullptr) return "";
  const std::span<const unsigned char> address = BytesOf(entry.ifa_addr);
  std::vector<unsigned char> base(address.begin(), address.end());
  int bits = 0;
  for (size_t i = 0; const unsigned char mask : BytesOf(entry.ifa_netmask).first(base.size())) {
    base[i++] &= mask;
    bits += std::popcount(mask);
  }
  return TextOf(base) + "/" + std::to_string(bits);
}

// The local end of a datagram socket, for the first of the name's addresses that `attach` takes.
std::string FirstAttached(const std::string& name, const char* port, int (*attach)(int, const sockaddr*, socklen_t)) {
  const addrinfo hints{.ai_socktype = SOCK_DGRAM};
  addrinfo* first = nullptr;
  if (name.empty() || getaddrinfo(name.c_str(), port, &hints, &first) != 0) return "";
  std::string text;
  for (const addrinfo* entry = first; entry != nullptr && text.empty(); entry = entry->ai_next) {
    const int descriptor = socket(entry->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sockaddr_storage own{};
    socklen_t size = sizeof own;
    auto* generic = reinterpret_cast<sockaddr*>(&own);
    if (attach(descriptor, entry->ai_addr, entry->ai_addrlen) == 0 && getsockname(descriptor, generic, &size) == 0)
      text = AddressText(generic);
    if (descriptor >= 0) close(descriptor);
  }
  freeaddrinfo(first);
  return text;
}

// The environment wins over the user's file, and that over the system's.
void AddNcclFiles(std::map<std::string, std::string>& variables) {
  const std::string named(Variable("NCCL_CONF_FILE"));
  for (const std::string& path :
       {named.empty() ? std::string(Variable("HOME")) + "/.nccl.conf" : named, std::string("/etc/nccl.conf")}) {
    const std::string text = ReadSmallFile(path);
    for (const std::string_view line : Split(text, "\n")) {
      const std::string_view name = Before(line, "=");
      if (StartsWithAny(name, {"NCCL_SOCKET_", "NCCL_IB_DISABLE", "NCCL_P2P_"}))
        variables.emplace(name, After(line, "="));
    }
  }
}

}  // namespace

std::string AddressText(const sockaddr* address) {
  const std::string text = TextOf(BytesOf(address));
  return text.starts_with("::ffff:") && Contains(text, ".") ? text.substr(text.rfind(':') + 1) : text;
}

std::vector<InterfaceAddress> ListAddresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  std::vector<InterfaceAddress> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_addr->sa_family != AF_INET && entry->ifa_addr->sa_family != AF_INET6))
      continue;
    const std::string folder = "/sys/class/net/" + std::string(Before(entry->ifa_name, ":"));
    const auto number = [&](const char* file) { return std::max(0, std::atoi(ReadSmallFile(folder + file).c_str())); };
    // A virtual interface reports a nominal speed.
    const bool is_card = access((folder + "/device").c_str(), F_OK) == 0;
    addresses.push_back({.interface = entry->ifa_name,
                         .address = AddressText(entry->ifa_addr),
                         .network = NetworkOf(*entry),
                         .mtu = number("/mtu"),
                         .megabits = is_card ? number("/speed") : 0.0,
                         .is_running = (entry->ifa_flags & IFF_RUNNING) != 0});
  }
  freeifaddrs(first);
  return addresses;
}

HostNetwork ReadHostNetwork() {
  HostNetwork network{ListAddresses(), AllowedVariables(), FirstAttached(HostName(), "0", bind)};
  AddNcclFiles(network.variables);
  return network;
}

std::string AddressTowards(const std::string& host) { return FirstAttached(host, "9", connect); }

Neighbour NeighbourAt(const std::string& address) {
  std::ifstream table("/proc/net/arp");
  for (std::string line; std::getline(table, line);) {
    const std::vector<std::string_view> words = Words(line);
    if (words.size() > 2 && words[0] == address) return words[2] == "0x0" ? Neighbour::kSilent : Neighbour::kAnswers;
  }
  return Neighbour::kUnknown;
}

}  // namespace paceline
