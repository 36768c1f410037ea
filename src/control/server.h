#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "control/channel.h"

namespace paceline {

// Serves each connection in a thread of its own, until it is destroyed. An Error ends only its own connection.
class Server {
 public:
  // `serve` must give every wait a deadline, and return soon after `stopping` is set.
  using Serve = std::function<void(Channel channel, const std::atomic<bool>& stopping)>;

  // The listener must be open, and outlive the server.
  Server(Listener& listener, Serve serve);
  ~Server();

 private:
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace paceline
