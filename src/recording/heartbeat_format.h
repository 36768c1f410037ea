#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <ctime>
#include <string>

// A heartbeat is a file in memory with no name, so the kernel frees it however its processes end. A Python process
// makes it, and hands it to `paceline run` over a Unix socket, in one message that holds its pid. Both map it. Its
// first slot is a HeartbeatHead. Each other slot holds one record: first the process, and then a ring of the latest
// calls for each process group. Stacks are appended after the slots. python/paceline/agent/heartbeat.py writes them
// all.

namespace paceline {

constexpr size_t kHeartbeatSlotBytes = 512;
constexpr size_t kHeartbeatSlots = 34;
constexpr size_t kHeartbeatBytes = kHeartbeatSlots * kHeartbeatSlotBytes;

// After a failure of the agent, a lack of progress means nothing.
enum class ExitState : int64_t { kRuns, kExitsCleanly, kExitsByException, kAgentFailed };

enum HeartbeatRequest : uint32_t {
  kWriteStack = 1,
  kCheckProgress = 2,
  kShakeHands = 4,
  kWriteStackWithoutGil = 8,
  kWakeUp = 16,
  kTakeSample = 32,  // From the process's own recorder.
};

struct HeartbeatHead {
  std::atomic<int64_t> progress;
  std::atomic<int64_t> backwards;
  std::atomic<ExitState> exit_state;
  std::atomic<int64_t> has_reached_steps;
  std::atomic<int64_t> answerer;  // The id of the latest thread to ask for the GIL.
  std::atomic<uint32_t> requests;

  // Neither side holds a lock, so a process that hangs or dies cannot block the other.
  void Ask(HeartbeatRequest request) {
    requests |= request;
    syscall(SYS_futex, &requests, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }
  uint32_t TakeRequests(const timespec* longest) {
    syscall(SYS_futex, &requests, FUTEX_WAIT, 0, longest, nullptr, 0);
    return requests.exchange(0);
  }
};

// Calls bind or connect on a socket's name: in `folder`, or with no folder among the abstract names of this network.
inline bool UseSocketName(int (*use)(int, const sockaddr*, socklen_t), int socket, const std::string& folder,
                          const std::string& name) {
  const int parent = folder.empty() ? -1 : open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (parent < 0 && !folder.empty()) return false;
  // An address has room for only 108 bytes of a path.
  const std::string path = parent < 0 ? '\0' + name : "/proc/self/fd/" + std::to_string(parent) + "/" + name;
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const bool works = use(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  if (parent >= 0) close(parent);
  return works;
}

// The message with which a heartbeat changes hands.
struct HeartbeatOffer {
  int pid = 0;
  iovec bytes{&pid, sizeof pid};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{.msg_iov = &bytes, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

}  // namespace paceline
