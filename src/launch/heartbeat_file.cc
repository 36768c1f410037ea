#include "launch/heartbeat_file.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace paceline {
namespace {

constexpr size_t kLongestStacksBytes = 4 << 20;

size_t SizeOf(const Socket& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 ? status.st_size : 0;
}

}  // namespace

std::unique_ptr<HeartbeatFile> HeartbeatFile::Map(Socket file, int pid, int own_pid) {
  if (own_pid <= 0 || SizeOf(file) < kHeartbeatBytes) return nullptr;
  void* head = mmap(nullptr, sizeof(HeartbeatHead), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (head == MAP_FAILED) return nullptr;
  return std::unique_ptr<HeartbeatFile>(
      new HeartbeatFile(std::move(file), pid > 0 ? pid : own_pid, own_pid, static_cast<HeartbeatHead*>(head)));
}

HeartbeatFile::~HeartbeatFile() { munmap(head_, sizeof(HeartbeatHead)); }

std::string HeartbeatFile::Read(size_t offset, size_t size) const {
  std::string bytes(size, '\0');
  std::ignore = pread(file_.get(), bytes.data(), size, static_cast<off_t>(offset));
  return bytes;
}

std::string HeartbeatFile::Slots() const { return Read(0, kHeartbeatBytes); }

size_t HeartbeatFile::size() const { return SizeOf(file_); }

std::string HeartbeatFile::TextFrom(size_t offset) const {
  return Read(offset, std::min(std::max(size(), offset) - offset, kLongestStacksBytes));
}

HeartbeatReceiver::HeartbeatReceiver(const std::filesystem::path& folder, const std::string& launch)
    : name_(".paceline-" + launch) {
  Listen("");
  if (Listen(folder)) socket_file_ = folder / name_;
  if (listeners_.empty()) throw Error(fmt::format("cannot open a Unix socket: {}", std::strerror(errno)));
}

HeartbeatReceiver::~HeartbeatReceiver() {
  if (!socket_file_.empty()) unlink(socket_file_.c_str());
}

bool HeartbeatReceiver::Listen(const std::string& folder) {
  Socket listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!UseSocketName(bind, listener.get(), folder, name_) || listen(listener.get(), SOMAXCONN) != 0) return false;
  listeners_.push_back(std::move(listener));
  return true;
}

std::vector<std::unique_ptr<HeartbeatFile>> HeartbeatReceiver::TakeNew() {
  for (const Socket& listener : listeners_) {
    while (true) {
      Socket connection(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      ucred peer{};
      socklen_t size = sizeof peer;
      if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) break;
      if (peer.uid == geteuid() || peer.uid == 0) connections_.emplace_back(std::move(connection), peer.pid);
    }
  }
  std::vector<std::unique_ptr<HeartbeatFile>> files;
  std::erase_if(connections_, [&](const std::pair<Socket, int>& connection) {
    HeartbeatOffer offer;
    if (recvmsg(connection.first.get(), &offer.message, MSG_CMSG_CLOEXEC) < 0) return errno != EAGAIN;
    const cmsghdr* header = CMSG_FIRSTHDR(&offer.message);
    if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return true;
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    if (auto file = HeartbeatFile::Map(Socket(descriptor), connection.second, offer.pid))
      files.push_back(std::move(file));
    return true;
  });
  return files;
}

}  // namespace paceline
