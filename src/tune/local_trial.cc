#include "tune/local_trial.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <fstream>

#include "base/signal_names.h"
#include "base/text.h"
#include "control/secrets.h"
#include "host/host_facts.h"
#include "launch/end_records.h"
#include "launch/recorded_launch.h"
#include "launch/run_folder.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Whatever they store goes into the trial's folder, where no later sync finds it.
Variables OfflineTrackers(const std::string& folder) {
  return {{"WANDB_MODE", "offline"},
          {"WANDB_DIR", folder},
          {"COMET_START_ONLINE", "0"},
          {"COMET_MODE", "offline"},
          {"COMET_OFFLINE_DIRECTORY", folder},
          {"NEPTUNE_MODE", "debug"},
          {"CLEARML_OFFLINE_MODE", "1"},
          {"SWANLAB_MODE", "disabled"},
          {"TRACKIO_DIR", folder},
          {"MLFLOW_TRACKING_URI", "sqlite:///" + folder + "/mlflow.db"},
          {"MLFLOW_RUN_ID", ""}};
}

std::string WholeFile(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// TensorBoard would draw a trial's curves over those of the real run.
void RemoveEventFiles(const fs::path& folder) {
  std::ifstream list(folder / ".event-files");
  std::error_code ignored;
  for (std::string path; std::getline(list, path, '\0');) {
    if (BaseName(path).starts_with("events.out.tfevents.")) fs::remove(path, ignored);
  }
}

bool LacksAgent(pid_t pid) {
  const fs::path process = fmt::format("/proc/{}", pid);
  const std::string words = WholeFile(process / "cmdline");
  const std::string_view first_option = Before(After(words, {"\0", 1}), {"\0", 1});
  const std::string variables = WholeFile(process / "environ");
  // A process that renames itself may overwrite its variables.
  const bool has_lost_path = Contains(variables, "PATH=") && Contains(variables, "PACELINE_FOLDER=") &&
                             !Contains(variables, (AgentFolder() / "boot").string());
  return (has_lost_path || IsOneOf(first_option, {"-I", "-E", "-S"})) &&
         Contains(WholeFile(process / "maps"), "libtorch_python");
}

}  // namespace

bool IsRemoteLauncher(std::string_view program) {
  return IsOneOf(
      program, {"docker", "podman", "singularity", "apptainer", "enroot", "ssh", "pdsh", "kubectl", "sbatch", "srun"});
}

LocalTrial::LocalTrial(const TuneOptions& options, const fs::path& home, const TrialOrder& order,
                       const std::string& invitation)
    : folder_(fs::absolute(home) / fmt::format("trial-{:02}", order.number)), launch_(RandomName(12)) {
  try {
    std::error_code ignored;
    fs::create_directory(folder_, ignored);
    Variables variables =
        AgentVariables({.command = options.command, .tuned = order.settings}, folder_, launch_, invitation);
    variables.merge(OfflineTrackers(folder_));
    variables["PACELINE_TRIAL"] = order.redraws ? "redraw" : "1";
    processes_.emplace(options.command, variables, log());
  } catch (const Error& error) {
    status_ = {TrialStatus::State::kFailed, error.what()};
  }
}

TrialStatus LocalTrial::Status() {
  using enum TrialStatus::State;
  std::error_code ignored;
  status_.draws = fs::exists(folder_ / ".draws", ignored);
  if (status_.state != kRunning || !processes_) return status_;
  const auto become = [&](TrialStatus::State state, std::string detail) {
    status_ = {state, std::move(detail), status_.draws};
  };
  if (const std::string path = ReadSmallFile(folder_ / ".checkpoint"); !path.empty()) {
    become(kAtCheckpoint, ToUtf8(path));
  } else if (const std::optional<int> status = processes_->WaitStatus()) {
    become(*status == 0 ? kFinished : kFailed,
           WIFSIGNALED(*status) ? "the command died of " + std::string(SignalName(WTERMSIG(*status)))
                                : fmt::format("the command ended with status {}", WEXITSTATUS(*status)));
  } else if (std::string reason = FindUnguarded(); !reason.empty()) {
    become(kFailed, std::move(reason));
  }
  return status_;
}

std::string LocalTrial::FindUnguarded() {
  std::error_code ignored;
  if (fs::exists(folder_ / ".training", ignored)) return "";
  for (const pid_t pid : processes_->Processes()) {
    if (const std::string name(Trim(ProcessFile(pid, "comm"), "\n")); IsRemoteLauncher(name))
      return fmt::format(
          "the job calls {}, and nothing keeps what that starts from saving. Start `paceline tune` where the ranks run",
          name);
    if (LacksAgent(pid))
      return "torch runs without Paceline's agent, which keeps a trial from saving. Let the command add to PYTHONPATH "
             "instead of replacing it, and leave out Python's -I, -E and -S";
  }
  return "";
}

bool LocalTrial::IsFetching() const {
  std::error_code error;
  const fs::file_time_type time = fs::last_write_time(folder_ / ".fetched", error);
  return !error && fs::file_time_type::clock::now() - time < 5s;
}

double LocalTrial::Steps() {
  for (const fs::path& path : FilesIn(folder_, {kRecordingExtension})) {
    std::ifstream file(path, std::ios::binary);
    file.seekg(read_bytes_[path]);
    for (std::string line; std::getline(file, line) && !file.eof(); read_bytes_[path] += std::ssize(line) + 1) {
      if (line.starts_with("step\t")) steps_ = std::max(steps_, ParseRecord(line).Number("index") + 1);
    }
  }
  return steps_;
}

void LocalTrial::End() {
  if (!processes_) return;
  const bool has_failed = status_.state == TrialStatus::State::kFailed;
  // What a rank raises because another host was ended a moment sooner is no failure.
  const LaunchEnd end{.wait_status = has_failed ? processes_->WaitStatus().value_or(0) : 0,
                      .reason = has_failed ? "" : "steps",
                      .told_at = In(-1s)};
  processes_.reset();
  AppendEndRecords(folder_, launch_, end);
  RemoveEventFiles(folder_);
}

}  // namespace paceline
