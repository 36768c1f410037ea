#pragma once

#include <string>

#include "control/server.h"
#include "probe/messages.h"

// Connections from one host straight to another, on ports that the kernel picks, as NCCL and gloo make them.

namespace paceline {

// Answers the other hosts of the probe, which alone have its key.
class PeerService {
 public:
  PeerService(const std::string& key, const std::string& host);

  int port() const { return listener_.port(); }

 private:
  Listener listener_;
  std::optional<Server> server_;
};

struct Peer {
  std::string key;
  std::string host;
  std::string address;
  int port = 0;
};

Contact TryToReach(const Peer& peer);
// Adds the round trip, and the goodput as the peer received it. Returns false if there was no connection.
bool MeasureLink(const Peer& peer, Record& link);

}  // namespace paceline
