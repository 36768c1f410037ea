#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "control/channel.h"
#include "launch/end_records.h"
#include "launch/heartbeat_file.h"
#include "launch/rank_stacks.h"
#include "recording/format.h"

namespace paceline {

// Reads the heartbeats of this launch's Python processes. Each is a small mapped file, so it can be read even if the
// process is stopped or holds the GIL. recording/heartbeat_format.h has the layout.
class HeartbeatMonitor {
 public:
  // Throws Error if they have no way to come.
  HeartbeatMonitor(const std::filesystem::path& folder, const std::string& launch) : receiver_(folder, launch) {}

  const std::string& socket_name() const { return receiver_.name(); }
  // Whether a rank has stopped as `--steps` asks. Any thread may call this.
  bool has_reached_steps() const { return has_reached_steps_; }

  // Waits, noting the order in which processes end. Returns whether any has made progress since the last call.
  bool Update(std::chrono::milliseconds wait);
  // For a child of our own, whose status no one else can read.
  void NoteEnd(int pid, int wait_status);
  std::map<int, ProcessEnd> Ends() const;
  // Whether a rank has failed in a collective, or exited with an error.
  bool HasTrouble() const;
  // Whether ranks of the job run elsewhere.
  bool LacksRanks() const;

  // Asks the ranks to find rank 0's host now, in case the job hung before its handshake.
  void AskForHandshake() const;
  // Asks each rank outside a collective whether it is running a model, as in validation. That counts as progress.
  void AskForProgress() const;
  // Records: `head` with the job's names, and then each rank with its calls. Empty if there is nothing to tell.
  std::vector<Record> Snapshot(Record head, bool with_stacks) const;
  void KillAll() const;

 private:
  struct Process {
    std::unique_ptr<HeartbeatFile> file;  // Null once it has been read after the process's end.
    int own_pid = 0;
    Socket handle{-1};  // A pidfd, where the kernel has them.
    Record identity;
    std::vector<Record> calls;
    int64_t progress = 0;
    int64_t backwards = 0;
    ExitState exit_state = ExitState::kRuns;
    double io_bytes = 0;
    Deadline io_since;
    bool is_visible = false;  // Its pid means the same here.
    bool is_stopped = false;
    int end_order = 0;  // From 1; 0 while it lives.
    std::optional<int> wait_status;
  };
  using Processes = std::vector<std::pair<int, const Process*>>;

  bool Read(int pid, Process& process);
  void ReadLife(int pid, Process& process);
  double IoBytesOf(int pid, int thread, int depth) const;
  bool IsBusyWithIo(int pid, Process& process) const;
  Processes Ranks() const;
  std::map<int, PythonStack> StacksOf(const Processes& processes) const;

  HeartbeatReceiver receiver_;
  std::atomic<bool> has_reached_steps_ = false;
  std::map<int, Process> processes_;  // By pid.
  int ended_ = 0;
};

}  // namespace paceline
