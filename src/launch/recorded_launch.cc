#include "launch/recorded_launch.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <cstdlib>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/signal_names.h"
#include "control/secrets.h"
#include "launch/child.h"
#include "launch/end_records.h"
#include "launch/run_folder.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr int kExitStalled = 124;  // As `timeout` gives.
constexpr auto kLongestShutdown = 60s;
constexpr auto kTick = 200ms;
constexpr auto kLongestWaitForHosts = 8s;
constexpr auto kWaitAfterLastStep = 10s;  // Ranks stop by themselves; this is for what else the command runs.

std::map<std::string, std::string> VariablesFor(const LaunchOptions& options, const fs::path& folder,
                                                const std::string& launch, const Collector* collector,
                                                const HeartbeatMonitor* monitor) {
  const char* own_path = std::getenv("PYTHONPATH");
  const std::string boot = (AgentFolder() / "boot").string();
  return {{"PYTHONPATH", own_path == nullptr || *own_path == '\0' ? boot : boot + ":" + own_path},
          {"PACELINE_FOLDER", fs::absolute(folder).string()},
          {"PACELINE_LAUNCH", launch},
          {"PACELINE_HEARTBEATS", monitor == nullptr ? "" : monitor->folder().string()},
          {"PACELINE_COLLECTOR", collector == nullptr ? "0:" : collector->invitation()},
          {"PACELINE_STEPS", std::to_string(options.steps)},
          {"PACELINE_PROFILE", options.profile ? "1" : ""},
          {"PACELINE_FIX", options.fix ? "1" : ""},
          {"PACELINE_COMPRESS", NameOf(options.compression)}};
}

// Opens the collector's port only on rank 0's host, and only if the job has ranks elsewhere. It first gives the local
// ranks a moment to write their files.
class CollectorSwitch {
 public:
  void Update(const fs::path& folder, Collector* collector, bool job_has_ended) {
    if (collector == nullptr || collector->started() || !IsWanted(folder, job_has_ended)) return;
    try {
      collector->Start();
    } catch (const Error&) {
      // The report says which ranks it lacks, and how to add them.
    }
  }

 private:
  bool IsWanted(const fs::path& folder, bool job_has_ended) {
    // The job hangs, perhaps before its group has formed.
    if (std::error_code ignored; fs::exists(folder / ".invited", ignored)) return true;
    if (is_decided_ && !job_has_ended) return false;
    const RanksPresent present = ReadRanksPresent(folder);
    if (present.ranks.empty()) return false;
    if (!due_) due_ = In(1s);
    is_decided_ = HasPassed(*due_);
    return (is_decided_ || job_has_ended) && !present.IsComplete() && present.ranks.contains(0);
  }

  std::optional<Deadline> due_;
  bool is_decided_ = false;
};

// A job under nohup ignores its signal and runs on to the end.
void NoteInterruption(const Child& child, LaunchEnd& end) {
  if (!child.interrupted_at()) return;
  const bool ran_on = child.interrupting_signal() == SIGHUP || HasPassed(*child.interrupted_at() + kLongestShutdown);
  if (end.wait_status == 0 && ran_on) return;
  end.reason = SignalName(child.interrupting_signal());
  end.told_at = *child.interrupted_at();
}

}  // namespace

fs::path AgentFolder() {
  std::error_code error;
  fs::path folder = fs::read_symlink("/proc/self/exe", error).parent_path().parent_path() / "lib" / "paceline";
  if (!fs::exists(folder / "boot", error)) throw Error(fmt::format("the agent is not in {}", folder.string()));
  return folder;
}

LaunchResult RunRecorded(const LaunchOptions& options) {
  AgentFolder();
  LaunchResult result{.folder = MakeRunFolder(options.out)};
  std::unique_ptr<Collector> collector;
  try {
    collector = std::make_unique<Collector>(result.folder);
  } catch (const Error&) {
    // A host with no network can still record itself.
  }
  std::unique_ptr<HeartbeatMonitor> monitor;
  try {
    if (options.watch.stall_timeout > 0s) monitor = std::make_unique<HeartbeatMonitor>();
  } catch (const Error& error) {
    options.watch.tell(fmt::format("paceline: not watching for hangs: {}.\n", error.what()));
  }
  const std::string launch = RandomName(12);
  Child child(options.command, VariablesFor(options, result.folder, launch, collector.get(), monitor.get()));
  Sender sender(result.folder);
  std::optional<Watchdog> watchdog;
  if (monitor != nullptr) watchdog.emplace(options.watch, *monitor, result.folder, launch, collector.get(), sender);
  CollectorSwitch collector_switch;

  std::error_code ignored;
  std::optional<Deadline> stop_at;
  bool was_stopped = false;
  Deadline told_at;
  std::optional<int> status;
  while (!(status = child.Wait(kTick))) {
    collector_switch.Update(result.folder, collector.get(), false);
    if (options.steps > 0 && !stop_at && fs::exists(result.folder / ".stopped", ignored))
      stop_at = In(kWaitAfterLastStep);
    if (watchdog && watchdog->wants_end() && !stop_at) stop_at = In(0s);
    if (stop_at && HasPassed(*stop_at)) {
      if (!was_stopped) told_at = In(0s);
      child.Signal(std::exchange(was_stopped, true) ? SIGKILL : SIGTERM);
      stop_at = In(kWaitAfterLastStep);
    }
  }
  if (watchdog) watchdog->Finish(child, *status, was_stopped);
  result.was_killed = watchdog && watchdog->wants_end();
  result.wait_status = result.was_killed ? W_EXITCODE(kExitStalled, 0) : was_stopped ? 0 : *status;
  LaunchEnd end{child.pid(), *status, result.was_killed ? "hang" : was_stopped ? "steps" : "", told_at};
  if (monitor != nullptr) end.processes = monitor->Ends();
  if (end.reason.empty()) NoteInterruption(child, end);
  AppendEndRecords(result.folder, launch, end);
  result.sent = sender.Finish();

  collector_switch.Update(result.folder, collector.get(), true);
  const Deadline give_up = In(kLongestWaitForHosts);
  while (collector != nullptr && collector->started() && !HasPassed(give_up) &&
         (collector->HasOpenStreams() || !ReadRanksPresent(result.folder).IsComplete())) {
    std::this_thread::sleep_for(kTick / 4);
  }
  collector.reset();
  for (const char* name : {".collector", ".stopped", ".invited"}) fs::remove(result.folder / name, ignored);
  return result;
}

}  // namespace paceline
