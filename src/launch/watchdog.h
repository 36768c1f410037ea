#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <string>
#include <thread>

#include "launch/child.h"
#include "launch/gathering.h"
#include "launch/heartbeat_monitor.h"

namespace paceline {

struct WatchOptions {
  std::chrono::milliseconds stall_timeout = std::chrono::minutes(8);  // Before NCCL's own ten minutes end the job.
  bool kills_on_stall = false;
  // The report on a folder whose job has stalled; empty if it shows no hang.
  std::function<std::string(const std::filesystem::path&)> describe;
  // What to print of a report that another host has sent.
  std::function<std::string(const std::string&)> relay;
  std::function<void(const std::string&)> tell;
};

// Snapshots this host's ranks when none of them makes progress. The job has stalled when that holds on every host. The
// host that gathers the recordings decides this and tells the others; a host that does not hear from it decides alone.
class Watchdog {
 public:
  Watchdog(const WatchOptions& options, const Child& command, HeartbeatMonitor& monitor, std::filesystem::path folder,
           std::string launch, Collector* collector, Sender& sender);
  ~Watchdog();

  // Whether the user has asked for the job to be ended, and the time for that has come.
  bool wants_end() const { return wants_end_; }
  // Notes how the ranks have ended, if that could help anyone. `was_stopped` is for a command that we ended ourselves.
  void Finish(int wait_status, bool was_stopped);

 private:
  enum class Stage { kProgressing, kStalledHere, kDeclared };

  void Watch();
  void OnProgress();
  void OnResuming();
  void OnIdle();
  void Declare(const std::string& verdict);
  void Write(const std::vector<Record>& records);
  double IdleSeconds(Deadline until) const;

  const WatchOptions& options_;
  const Child& command_;
  HeartbeatMonitor& monitor_;
  const std::filesystem::path folder_;
  const std::string launch_;
  Collector* collector_;
  Sender& sender_;

  Stage stage_ = Stage::kProgressing;
  Deadline last_progress_ = In({});
  Deadline next_question_ = In({});
  std::optional<Deadline> resumes_at_;
  std::optional<Deadline> kills_at_;
  bool has_file_ = false;
  bool has_spoken_ = false;
  std::atomic<bool> wants_end_ = false;
  std::atomic<bool> finishing_ = false;
  std::thread thread_;
};

}  // namespace paceline
