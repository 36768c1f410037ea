#pragma once

#include <string>
#include <string_view>

// What an address or an interface's name says by itself.

namespace paceline {

bool IsLoopback(std::string_view address);
bool IsLinkLocal(std::string_view address);
// A container bridge's, a virtual machine bridge's or a link-local address: no other host can reach it.
bool IsPrivateToHost(std::string_view address);
// Whether both are of one family, and the first is the greater number.
bool IsHigherAddress(const std::string& a, const std::string& b);
// Loopback, or an interface that a container runtime or a hypervisor made.
bool IsVirtualInterface(std::string_view name);
bool IsVpnInterface(std::string_view name);
// Whether NCCL would take the interface under this value of NCCL_SOCKET_IFNAME.
bool NcclAccepts(std::string_view filter, std::string_view name);

}  // namespace paceline
