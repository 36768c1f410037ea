#pragma once

#include <map>
#include <optional>
#include <string>

#include "tune/options.h"
#include "tune/process_tree.h"

namespace paceline {

// Whether the program starts processes where neither the agent nor our signals reach.
bool IsRemoteLauncher(std::string_view program);

// How a trial stands on one host.
struct TrialStatus {
  enum class State { kRunning, kFinished, kAtCheckpoint, kFailed };

  State state = State::kRunning;
  std::string detail;  // The checkpoint's path, or how it failed.
  bool draws = false;  // The data set draws random numbers.
};

// One host's part of a trial. The agent's side of its files is in python/paceline/agent/tuning.
class LocalTrial {
 public:
  // `home` is the folder of all trials. What is older than it counts as the user's.
  LocalTrial(const TuneOptions& options, const std::filesystem::path& home, const TrialOrder& order,
             const std::string& invitation);
  LocalTrial(const LocalTrial&) = delete;
  ~LocalTrial() { End(); }

  TrialStatus Status();
  // Of this host's ranks, as far as they have been written.
  double Steps();
  // Whether a loader has just made a batch.
  bool IsFetching() const;
  // Kills its processes, and completes their recordings.
  void End();

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path log() const { return folder_ / "output.log"; }

 private:
  // Why a process of the trial might save a checkpoint; empty if none is found.
  std::string FindUnguarded();

  std::filesystem::path folder_;
  std::string launch_;
  std::optional<ProcessTree> processes_;
  TrialStatus status_;
  std::map<std::filesystem::path, std::streamoff> read_bytes_;
  double steps_ = 0;
};

}  // namespace paceline
