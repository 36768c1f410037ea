#include <gtest/gtest.h>

#include "host/interface_fix.h"
#include "model/host_network.h"

namespace paceline {
namespace {

HostNetwork Workstation(std::map<std::string, std::string> variables = {}) {
  return {{{"lo", "127.0.0.1", "127.0.0.0/8"},
           {"eth1", "10.0.0.5", "10.0.0.0/24"},
           {"eth10", "10.1.0.5", "10.1.0.0/24"},
           {.interface = "virbr0", .address = "192.168.122.1", .is_running = false},
           {"docker0", "172.17.0.1"},
           {"lo", "::1"},
           {"eth1", "fe80::1"},
           {"veth7", "fe80::7"}},
          std::move(variables),
          "127.0.1.1"};
}

std::string Addresses(const std::vector<InterfaceAddress>& picks) {
  std::string text;
  for (const InterfaceAddress& pick : picks) text += pick.address + " ";
  return text;
}

TEST(HostNetwork, NcclPassesOverMoreFromVersion228) {
  EXPECT_EQ(Addresses(Workstation().NcclPicks(false)), "10.0.0.5 10.1.0.5 192.168.122.1 fe80::7 ");
  EXPECT_EQ(Addresses(Workstation().NcclPicks(true)), "10.0.0.5 10.1.0.5 fe80::7 ");
}

TEST(HostNetwork, NcclHeedsItsVariables) {
  const auto picks = [](const char* name, const char* value) {
    return Addresses(Workstation({{name, value}}).NcclPicks(true));
  };
  EXPECT_EQ(picks("NCCL_SOCKET_IFNAME", "docker,eth1"), "10.0.0.5 10.1.0.5 172.17.0.1 ");
  EXPECT_EQ(picks("NCCL_SOCKET_IFNAME", "=eth1"), "10.0.0.5 ");
  EXPECT_EQ(picks("NCCL_SOCKET_IFNAME", "en0"), "");
  EXPECT_EQ(picks("NCCL_SOCKET_FAMILY", "AF_INET6"), "fe80::1 fe80::7 ");
  EXPECT_EQ(picks("NCCL_COMM_ID", "10.1.0.9:4000"), "10.1.0.5 ");
}

TEST(HostNetwork, NcclPrefersInfinibandAndFallsBackOnDocker) {
  EXPECT_EQ(Addresses(HostNetwork{{{"eth0", "10.0.0.5"}, {"ib0", "10.9.0.5"}}}.NcclPicks(true)), "10.9.0.5 ");
  EXPECT_EQ(Addresses(HostNetwork{{{"lo", "127.0.0.1"}, {"docker0", "172.17.0.1"}}}.NcclPicks(true)), "172.17.0.1 ");
}

TEST(HostNetwork, GlooTakesExactNamesOrItsHostsName) {
  EXPECT_EQ(Addresses(Workstation().GlooPicks()), "127.0.1.1 ");
  EXPECT_EQ(Addresses(Workstation({{"GLOO_SOCKET_IFNAME", "eth10,eth1"}}).GlooPicks()), "10.1.0.5 10.0.0.5 ");
  EXPECT_EQ(Addresses(Workstation({{"GLOO_SOCKET_IFNAME", "eth"}}).GlooPicks()), "");
}

TEST(FixInterface, KeepsNcclsRealCardsAndGivesGlooTheRoute) {
  EXPECT_EQ(FixInterface(Workstation(), Library::kOfNccl, "10.1.0.5", "").value().value, "=eth1,eth10");
  EXPECT_EQ(FixInterface(Workstation(), Library::kOfGloo, "10.1.0.5", "").value().value, "eth10");
}

TEST(FixInterface, OnTheMasterItNeedsADefaultRouteToChooseBetweenCards) {
  EXPECT_FALSE(FixInterface(Workstation(), Library::kOfGloo, "127.0.0.1", ""));
  EXPECT_EQ(FixInterface(Workstation(), Library::kOfGloo, "127.0.0.1", "10.0.0.5").value().value, "eth1");
}

TEST(FixInterface, LeavesTheUsersChoiceAndARealCardAlone) {
  EXPECT_FALSE(FixInterface(Workstation({{"GLOO_SOCKET_IFNAME", "docker0"}}), Library::kOfGloo, "10.0.0.5", ""));
  HostNetwork network = Workstation();
  network.own_address = "10.1.0.5";
  EXPECT_FALSE(FixInterface(network, Library::kOfGloo, "10.0.0.5", ""));
}

}  // namespace
}  // namespace paceline
