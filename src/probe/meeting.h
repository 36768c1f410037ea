#pragma once

#include <optional>
#include <vector>

#include "probe/messages.h"
#include "probe/options.h"

// The first host listens on the master's port and leads; the others are its guests. The leader speaks first, with a
// challenge. The guest proves that it has the token and says who it is, and the leader proves the same in return.

namespace paceline {

struct Guest {
  Channel channel;
  Record hello;
};

struct Meeting {
  Contact result = Contact::kOk;
  std::string master_address;
  std::vector<Guest> guests;      // For the leader.
  std::optional<Channel> leader;  // For a guest.
};

// Returns when all have come, or the timeout has passed since the last one did.
Meeting Meet(const ProbeOptions& options);

}  // namespace paceline
