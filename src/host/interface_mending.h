#pragma once

#include <optional>
#include <string>

#include "model/host_network.h"

namespace paceline {

struct Mending {
  std::string value;     // For the library's variable.
  std::string replaced;  // What it would have picked.
};

// For a variable that is not set, where the library would pick an interface that plainly leads to no other host.
// `own_address` is this host's end of the route to the master, and `default_address` that of its default route.
std::optional<Mending> MendInterface(const HostNetwork& network, Library library, const std::string& own_address,
                                     const std::string& default_address);

}  // namespace paceline
