#pragma once

#include <optional>
#include <vector>

#include "probe/messages.h"
#include "probe/options.h"

// The first host listens on the master's port and is the coordinator; the others are workers. The coordinator sends a
// challenge. The worker proves that it has the token and says who it is, and the coordinator proves the same in return.

namespace paceline {

struct Worker {
  Channel channel;
  Record hello;
};

struct Rendezvous {
  Contact result = Contact::kOk;
  std::string master_address;
  std::vector<Worker> workers;         // For the coordinator.
  std::optional<Channel> coordinator;  // For a worker.
};

// Returns when all have come, or the timeout has passed since the last one did.
Rendezvous RunRendezvous(const ProbeOptions& options);

}  // namespace paceline
