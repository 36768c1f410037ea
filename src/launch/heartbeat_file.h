#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "control/channel.h"
#include "recording/heartbeat_format.h"

namespace paceline {

// One process's heartbeat, as `paceline run` holds it.
class HeartbeatFile {
 public:
  // Null if the file is no heartbeat.
  static std::unique_ptr<HeartbeatFile> Map(Socket file, int pid, int own_pid);
  HeartbeatFile(const HeartbeatFile&) = delete;
  ~HeartbeatFile();

  // As we see it, where the process is in our PID namespace or one below. Otherwise as it sees itself.
  int pid() const { return pid_; }
  // As it sees itself, and as its recording has it.
  int own_pid() const { return own_pid_; }
  HeartbeatHead& head() const { return *head_; }
  std::string Slots() const;
  // Where the next stack will start.
  size_t size() const;
  std::string TextFrom(size_t offset) const;

 private:
  HeartbeatFile(Socket file, int pid, int own_pid, HeartbeatHead* head)
      : file_(std::move(file)), pid_(pid), own_pid_(own_pid), head_(head) {}

  std::string Read(size_t offset, size_t size) const;

  Socket file_;
  int pid_;
  int own_pid_;
  HeartbeatHead* head_;
};

// Takes the heartbeats that this user's processes offer. It listens under an abstract name, which needs no disk and
// leaves nothing behind, and under the same name in the recording's folder, for containers with their own network.
class HeartbeatReceiver {
 public:
  // Throws Error if it can do neither.
  HeartbeatReceiver(const std::filesystem::path& folder, const std::string& launch);
  HeartbeatReceiver(const HeartbeatReceiver&) = delete;
  ~HeartbeatReceiver();

  const std::string& name() const { return name_; }
  // Does not wait.
  std::vector<std::unique_ptr<HeartbeatFile>> TakeNew();

 private:
  bool Listen(const std::string& folder);

  std::string name_;
  std::filesystem::path socket_file_;
  std::vector<Socket> listeners_;
  std::vector<std::pair<Socket, int>> connections_;  // With the peer's pid. Their offers have yet to come.
};

}  // namespace paceline
