#include "control/channel.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <future>
#include <memory>
#include <thread>
#include <utility>

#include "host/interfaces.h"

namespace paceline {
namespace {

constexpr int kSocketType = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

constexpr int kSmallPacketBytes = 1200;  // Within IPv6's least MTU.

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Addresses LookUp(const std::string& name, int port, int flags) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  return {getaddrinfo(name.c_str(), std::to_string(port).c_str(), &hints, &first) == 0 ? first : nullptr, freeaddrinfo};
}

bool SetOption(const Socket& socket, int level, int name, int value) {
  return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

std::string EndOf(const Socket& socket, int (*read)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  return read(socket.get(), generic, &size) == 0 ? AddressText(generic) : "";
}

bool IsTransient() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Socket::Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

bool Socket::Await(short events, Deadline deadline) const {
  pollfd entry{descriptor_, events, 0};
  int ready = 0;
  do {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    ready = poll(&entry, 1, static_cast<int>(std::max<int64_t>(0, left.count())));
  } while (ready < 0 && errno == EINTR);
  return ready > 0;
}

std::vector<std::string> Resolve(const std::string& name, Deadline deadline) {
  if (const Addresses numeric = LookUp(name, 0, AI_NUMERICHOST)) return {AddressText(numeric->ai_addr)};
  // getaddrinfo has no deadline, so its thread may be left behind.
  std::packaged_task look_up([name] {
    std::vector<std::string> found;
    const Addresses first = LookUp(name, 0, 0);
    for (const addrinfo* entry = first.get(); entry != nullptr; entry = entry->ai_next)
      found.push_back(AddressText(entry->ai_addr));
    return found;
  });
  std::future<std::vector<std::string>> result = look_up.get_future();
  std::thread(std::move(look_up)).detach();
  return result.wait_until(deadline) == std::future_status::ready ? result.get() : std::vector<std::string>();
}

Channel::Channel(Socket socket, std::string peer) : socket_(std::move(socket)), peer_(std::move(peer)) {
  SetOption(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
}

Channel Channel::Connect(const std::string& host, int port, Deadline deadline, Packets packets) {
  const std::string peer = fmt::format("{}:{}", host, port);
  int error = 0;
  for (const std::string& text : Resolve(host, deadline)) {
    const Addresses address = LookUp(text, port, AI_NUMERICHOST);
    if (address == nullptr) continue;
    Socket attempt(::socket(address->ai_family, kSocketType, 0));
    if (packets == Packets::kSmall) SetOption(attempt, IPPROTO_TCP, TCP_MAXSEG, kSmallPacketBytes);
    error = connect(attempt.get(), address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    socklen_t size = sizeof error;
    if (error == EINPROGRESS &&
        (!attempt.Await(POLLOUT, deadline) || getsockopt(attempt.get(), SOL_SOCKET, SO_ERROR, &error, &size) != 0)) {
      error = ETIMEDOUT;
    }
    if (error == 0) return {std::move(attempt), peer};
  }
  if (error == 0) throw SocketError("cannot resolve " + host, 0);
  throw SocketError(fmt::format("cannot connect to {}: {}", peer, std::strerror(error)), error);
}

std::string Channel::OwnAddress() const { return EndOf(socket_, getsockname); }
std::string Channel::PeerAddress() const { return EndOf(socket_, getpeername); }

void Channel::Send(std::string_view message, Deadline deadline) {
  const uint32_t length = htonl(message.size());
  const std::string frame = std::string(reinterpret_cast<const char*>(&length), sizeof length).append(message);
  for (std::string_view rest = frame; !rest.empty();) {
    if (!socket_.Await(POLLOUT, deadline)) throw Error(peer_ + " does not take data");
    const ssize_t sent = send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && !IsTransient()) throw Error(fmt::format("lost {}: {}", peer_, std::strerror(errno)));
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

std::string Channel::Receive(Deadline deadline, size_t longest_bytes) {
  uint32_t length = 0;
  std::memcpy(&length, ReceiveBytes(sizeof length, deadline).data(), sizeof length);
  if (ntohl(length) > longest_bytes) throw Error(peer_ + " is not Paceline");
  return ReceiveBytes(ntohl(length), deadline);
}

bool Channel::HasInput(Deadline deadline) const { return socket_.Await(POLLIN, deadline); }

std::string Channel::ReceiveBytes(size_t count, Deadline deadline) {
  std::string bytes(count, '\0');
  for (size_t have = 0; have < count;) {
    if (!HasInput(deadline)) throw Error(peer_ + " does not answer");
    const ssize_t received = recv(socket_.get(), &bytes[have], count - have, 0);
    if (received == 0 || (received < 0 && !IsTransient())) throw Error("lost " + peer_);
    have += std::max<ssize_t>(received, 0);
  }
  return bytes;
}

// One IPv6 socket serves both families; a host without IPv6 gets an IPv4 one.
Listener::Listener(int port) : socket_(socket(AF_INET6, kSocketType, 0)) {
  // Both families have the port in one place, and zeros for any address.
  sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  if (!SetOption(socket_, IPPROTO_IPV6, IPV6_V6ONLY, 0)) {
    socket_ = Socket(socket(AF_INET, kSocketType, 0));
    address.sin6_family = AF_INET;
  }
  // Torch's store sets this too, so that connections in TIME_WAIT keep neither program from the port.
  if (port != 0) SetOption(socket_, SOL_SOCKET, SO_REUSEADDR, 1);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(socket_.get(), generic, size) != 0 || getsockname(socket_.get(), generic, &size) != 0) {
    const int error = errno;
    throw SocketError(fmt::format("cannot get port {}: {}", port, std::strerror(error)), error);
  }
  port_ = ntohs(address.sin6_port);
}

void Listener::Open() {
  if (listen(socket_.get(), SOMAXCONN) == 0) return;
  const int error = errno;
  throw SocketError(fmt::format("cannot listen on port {}: {}", port_, std::strerror(error)), error);
}

std::optional<Channel> Listener::Accept(Deadline deadline) {
  if (!socket_.Await(POLLIN, deadline)) return std::nullopt;
  Socket accepted(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (accepted.get() < 0) return std::nullopt;
  return Channel(std::move(accepted), "another host");
}

}  // namespace paceline
