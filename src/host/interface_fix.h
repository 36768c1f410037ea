#pragma once

#include <optional>
#include <string>

#include "model/host_network.h"

namespace paceline {

struct InterfaceFix {
  std::string value;     // For the library's variable.
  std::string replaced;  // What it would have picked.
};

// Proposes a value if the library's variable is unset and its default interface plainly reaches no other host.
// `own_address` is this host's end of the route to the master, and `default_address` that of its default route.
std::optional<InterfaceFix> FixInterface(const HostNetwork& network, Library library, const std::string& own_address,
                                         const std::string& default_address);

}  // namespace paceline
