#include "control/server.h"

#include <future>
#include <list>
#include <system_error>

#include "base/error.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 50ms;
constexpr size_t kMostConnections = 512;  // Further ones are closed at once.

}  // namespace

Server::Server(Listener& listener, Serve serve) {
  thread_ = std::thread([this, &listener, serve = std::move(serve)] {
    const auto guarded = [&](Channel channel) {
      try {
        serve(std::move(channel), stopping_);
      } catch (const Error&) {
        // The other end sees the closed connection.
      }
    };
    std::list<std::future<void>> connections;
    while (!stopping_) {
      std::optional<Channel> channel = listener.Accept(In(kTick));
      connections.remove_if([](const auto& served) { return served.wait_for(0s) == std::future_status::ready; });
      try {
        if (channel && connections.size() < kMostConnections)
          connections.push_back(std::async(std::launch::async, guarded, std::move(*channel)));
      } catch (const std::system_error&) {
        // With no thread to spare, it is closed like one too many.
      }
    }
  });
}

Server::~Server() {
  stopping_ = true;
  thread_.join();
}

}  // namespace paceline
