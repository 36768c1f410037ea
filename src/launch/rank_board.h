#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "control/channel.h"
#include "launch/rank_stacks.h"
#include "recording/format.h"

namespace paceline {

// The Python processes of this launch. Each keeps its state in a small file in memory, which needs nothing of the
// process to be read: not its GIL, and not that it runs. python/paceline/agent/beacon.py has the layout.
class RankBoard {
 public:
  // Throws Error if there is no place for the files.
  RankBoard();
  RankBoard(const RankBoard&) = delete;
  ~RankBoard();

  const std::filesystem::path& folder() const { return folder_; }

  // Waits, noting the order in which processes end. Returns whether any has made progress since the last call.
  bool Update(std::chrono::milliseconds wait);
  // For a child of our own, whose status no one else can read.
  void NoteEnd(int pid, int wait_status);
  // Whether a rank has failed in a collective, or ended other than well.
  bool HasTrouble() const;
  // Whether ranks of the job run elsewhere.
  bool LacksRanks() const;

  // Asks the ranks to find rank 0's host, where their group has not done so.
  void AskForIntroductions() const;
  // Asks the ranks that wait in no collective whether they run a model, as in a validation. If so, they move.
  void AskForMovement() const;
  // Records: `head` with the job's names, and then each rank with its calls. Empty if there is nothing to tell.
  std::vector<Record> Snapshot(Record head, bool with_stacks) const;
  void KillAll() const;

 private:
  struct Process {
    Socket handle{-1};  // A pidfd, where the kernel has them.
    Record identity;
    std::vector<Record> calls;
    int64_t moves = 0;
    int64_t backwards = 0;
    int64_t parting = 0;
    int answerer = 0;
    double io_bytes = 0;
    Deadline io_since;
    bool is_visible = false;  // Its pid means the same here.
    bool is_stopped = false;
    int end_order = 0;  // From 1; 0 while it lives.
    std::optional<int> wait_status;
    bool is_settled = false;  // Its file has been read since it ended.
  };
  using Processes = std::vector<std::pair<int, const Process*>>;

  void Discover();
  bool Read(int pid, Process& process);
  void ReadLife(int pid, Process& process);
  double IoBytesOf(int pid, int thread, int depth) const;
  bool MovesData(int pid, Process& process) const;
  Processes Ranks() const;
  std::filesystem::path FileOf(int pid) const;
  std::map<int, PythonStack> StacksOf(const Processes& processes) const;

  std::filesystem::path folder_;
  std::map<int, Process> processes_;  // By pid.
  int ended_ = 0;
};

}  // namespace paceline
