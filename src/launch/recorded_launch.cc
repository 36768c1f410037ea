#include "launch/recorded_launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "base/signal_names.h"
#include "base/text.h"
#include "base/units.h"
#include "control/secrets.h"
#include "launch/child.h"
#include "launch/end_records.h"
#include "launch/run_folder.h"
#include "launch/setting_variables.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr int kExitStalled = 124;  // As `timeout` gives.
constexpr auto kLongestShutdown = 60s;
constexpr auto kTick = 200ms;
constexpr auto kLongestWaitForHosts = 8s;
constexpr auto kWaitBeforeKill = 10s;
constexpr auto kWaitAfterLastStep = 10s;  // Ranks stop by themselves; this is for what else the command runs.
constexpr const char* kNoFolder = "/dev/null/none";  // The agent starts only if it is given one.

bool ChangesJob(const LaunchOptions& options) {
  return options.steps > 0 || options.fix || options.compression != Compression::kNone || !options.tuned.empty();
}

// `0 2` for the first of two machines. Where accelerate wrongly starts a plain script on each, no variable says so.
std::string PlaceAskedOfAccelerate(const std::vector<std::string>& command) {
  std::string words = Join(command, " ");
  std::ranges::replace(words, '=', ' ');
  std::ranges::replace(words, '-', '_');
  const std::optional<double> machines = NumberAfter(words, " __num_machines ");
  const std::optional<double> own = NumberAfter(words, " __machine_rank ");
  if (!Contains(words, "accelerate") || !(machines > 1) || !own) return "";
  return fmt::format("{} {}", ToInt(*own), ToInt(*machines));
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

struct Ending {
  int wait_status = 0;
  std::optional<Deadline> told_at;  // If we ended it.
};

// Ends the command if `--steps` or `--kill-on-stall` asks for that.
Ending AwaitEnd(Child& child, const std::function<std::optional<int>()>& exit_code_if_over) {
  Ending ending;
  std::optional<Deadline> kill_at;
  std::optional<int> status;
  while (!(status = child.Wait(kTick))) {
    const std::optional<int> exit_code = exit_code_if_over();
    if (kill_at && HasPassed(*kill_at)) child.Signal(SIGKILL);
    if (kill_at || !exit_code) continue;
    child.ReplaceStatus(*exit_code);
    child.Signal(SIGTERM);
    ending.told_at = In(0s);
    kill_at = In(kWaitBeforeKill);
  }
  ending.wait_status = *status;
  return ending;
}

void AwaitOtherHosts(const fs::path& folder, const Collector* collector) {
  const Deadline give_up = In(kLongestWaitForHosts);
  while (collector != nullptr && collector->started() && !HasPassed(give_up) &&
         (collector->HasOpenStreams() || !ReadRanksPresent(folder).IsComplete())) {
    std::this_thread::sleep_for(kTick / 4);
  }
}

LaunchResult RecordIn(const fs::path& folder, const LaunchOptions& options, Child& child) {
  std::unique_ptr<Collector> collector;
  try {
    collector = std::make_unique<Collector>(folder);
  } catch (const Error&) {
    // A host with no network can still record itself.
  }
  const std::string launch = RandomName(12);
  const bool watches = options.watch.stall_timeout > 0s;
  std::unique_ptr<HeartbeatMonitor> monitor;
  try {
    if (watches || options.steps > 0) monitor = std::make_unique<HeartbeatMonitor>(folder, launch);
  } catch (const Error& error) {
    if (watches) options.watch.tell(fmt::format("paceline: not watching for hangs: {}.\n", error.what()));
  }
  Variables variables =
      AgentVariables(options, folder, launch, collector == nullptr ? kNoInvitation : collector->invitation());
  if (monitor != nullptr) variables["PACELINE_HEARTBEATS"] = monitor->socket_name();
  child.Start(variables);
  Sender sender(folder);
  std::optional<Watchdog> watchdog;
  if (watches && monitor != nullptr)
    watchdog.emplace(options.watch, child, *monitor, folder, launch, collector.get(), sender);
  CollectorSwitch collector_switch;

  std::error_code ignored;
  std::optional<Deadline> stop_at;
  const Ending ending = AwaitEnd(child, [&]() -> std::optional<int> {
    collector_switch.Update(folder, collector.get(), false);
    if (monitor != nullptr && !watchdog) monitor->Update({});
    // A full disk takes no file, and a container may let no heartbeat out.
    if (options.steps > 0 && !stop_at &&
        ((monitor != nullptr && monitor->has_reached_steps()) || fs::exists(folder / ".stopped", ignored))) {
      stop_at = In(kWaitAfterLastStep);
    }
    if (watchdog && watchdog->wants_end()) return kExitStalled;
    return stop_at && HasPassed(*stop_at) ? std::optional(0) : std::nullopt;
  });
  if (watchdog) watchdog->Finish(ending.wait_status, ending.told_at.has_value());
  LaunchResult result{.was_killed = watchdog && watchdog->wants_end(),
                      .ended_well = ending.wait_status == 0 || ending.told_at,
                      .wait_status = ending.wait_status,
                      .folder = folder};
  result.ended_well &= !result.was_killed;
  if (result.was_killed) child.ReplaceStatus(kExitStalled);
  const char* reason = result.was_killed ? "hang" : ending.told_at ? "steps" : "";
  LaunchEnd end{child.pid(), ending.wait_status, reason, ending.told_at.value_or(In(0s))};
  if (watchdog) end.processes = monitor->Ends();
  if (end.reason.empty()) NoteInterruption(child, end);
  AppendEndRecords(folder, launch, end);
  result.sent = sender.Finish();

  collector_switch.Update(folder, collector.get(), true);
  AwaitOtherHosts(folder, collector.get());
  collector.reset();
  for (const char* name : {".collector", ".stopped", ".invited"}) fs::remove(folder / name, ignored);
  return result;
}

}  // namespace

fs::path AgentFolder() {
  std::error_code error;
  fs::path folder = fs::read_symlink("/proc/self/exe", error).parent_path().parent_path() / "lib" / "paceline";
  if (!fs::exists(folder / "boot", error)) throw Error(fmt::format("the agent is not in {}", folder.string()));
  return folder;
}

Variables AgentVariables(const LaunchOptions& options, const fs::path& folder, const std::string& launch,
                         const std::string& invitation) {
  const char* own_path = std::getenv("PYTHONPATH");
  const std::string boot = (AgentFolder() / "boot").string();
  std::string compress = NameOf(options.compression);
  if (compress.empty() && options.tuned.contains(tunable::kCompress.name))
    compress = options.tuned.at(tunable::kCompress.name);
  Variables variables = {{"PYTHONPATH", own_path == nullptr || *own_path == '\0' ? boot : boot + ":" + own_path},
                         {"PACELINE_FOLDER", fs::absolute(folder).string()},
                         {"PACELINE_LAUNCH", launch},
                         {"PACELINE_HEARTBEATS", ""},
                         {"PACELINE_COLLECTOR", invitation},
                         {"PACELINE_ASKED_PLACE", PlaceAskedOfAccelerate(options.command)},
                         {"PACELINE_STEPS", std::to_string(options.steps)},
                         {"PACELINE_PROFILE", options.profile ? "1" : ""},
                         {"PACELINE_FIX", options.fix                                     ? "1"
                                          : compress.empty() && NeedsVotes(options.tuned) ? "tuned"
                                                                                          : ""},
                         {"PACELINE_COMPRESS", compress},
                         {"PACELINE_TUNED_JOB", options.tuned_job}};
  variables.merge(VariablesFor(options.tuned));
  return variables;
}

Variables VariablesWithoutRecording(const LaunchOptions& options) {
  try {
    return ChangesJob(options) ? AgentVariables(options, kNoFolder, RandomName(12), kNoInvitation) : Variables();
  } catch (const Error&) {
    return {};  // There is no agent, which RunRecorded says.
  }
}

LaunchResult RunRecorded(const LaunchOptions& options, Child& child) {
  bool has_agent = false;
  fs::path folder;
  try {
    has_agent = !AgentFolder().empty();
    folder = MakeRunFolder(options.out);
  } catch (const Error& error) {
    options.watch.tell(fmt::format("paceline: not recording: {}. Training goes on.\n", Printable(error.what())));
  }
  if (!folder.empty()) return RecordIn(folder, options, child);
  if (has_agent && ChangesJob(options))
    RecordIn(kNoFolder, options, child);
  else
    child.Start({});
  return {};
}

}  // namespace paceline
