#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace paceline {

using Deadline = std::chrono::steady_clock::time_point;

inline Deadline In(std::chrono::milliseconds wait) { return std::chrono::steady_clock::now() + wait; }
inline bool HasPassed(Deadline deadline) { return std::chrono::steady_clock::now() >= deadline; }

// With errno, or 0 for a name that does not resolve.
class SocketError : public Error {
 public:
  SocketError(const std::string& message, int code) : Error(message), code_(code) {}
  int code() const { return code_; }

 private:
  int code_;
};

// A name's addresses, in digits; none if it has none or the name server takes too long.
std::vector<std::string> Resolve(const std::string& name, Deadline deadline);

// Small packets also pass a path that loses those of the interface's own size.
enum class Packets { kSmall, kFull };

// An owned socket.
class Socket {
 public:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept;
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  int get() const { return descriptor_; }
  // Whether one of poll's `events` happened in time.
  bool Await(short events, Deadline deadline) const;

 private:
  int descriptor_;
};

// Messages over TCP between our processes on two hosts. Every wait has a deadline; a miss throws Error naming the peer.
class Channel {
 public:
  static constexpr size_t kLongestMessageBytes = 1 << 20;

  // Throws SocketError.
  static Channel Connect(const std::string& host, int port, Deadline deadline, Packets packets = Packets::kSmall);
  Channel(Socket socket, std::string peer);

  void Send(std::string_view message, Deadline deadline);
  std::string Receive(Deadline deadline, size_t longest_bytes = kLongestMessageBytes);
  bool HasInput(Deadline deadline) const;

  const Socket& socket() const { return socket_; }
  std::string OwnAddress() const;
  std::string PeerAddress() const;

 private:
  std::string ReceiveBytes(size_t count, Deadline deadline);

  Socket socket_;
  std::string peer_;
};

// Holds a port, but refuses connections until Open(). Both throw SocketError.
class Listener {
 public:
  // 0 leaves the port to the kernel.
  explicit Listener(int port = 0);

  int port() const { return port_; }
  void Open();
  std::optional<Channel> Accept(Deadline deadline);

 private:
  Socket socket_;
  int port_ = 0;
};

}  // namespace paceline
