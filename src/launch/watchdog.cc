#include "launch/watchdog.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <utility>

#include "host/host_facts.h"
#include "recording/watch_format.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 200ms;
constexpr auto kQuestionPeriod = 350ms;
// A rank that wakes only to fail, since its peers have timed out, has not resumed the job.
constexpr auto kProofOfResuming = 2s;
constexpr auto kGraceBeforeKill = 5s;  // A rank that is stopped, or holds the GIL, does not heed its launcher.
constexpr auto kWaitForOthersToHear = 1s;

}  // namespace

Watchdog::Watchdog(const WatchOptions& options, const Child& command, HeartbeatMonitor& monitor,
                   std::filesystem::path folder, std::string launch, Collector* collector, Sender& sender)
    : options_(options),
      command_(command),
      monitor_(monitor),
      folder_(std::move(folder)),
      launch_(std::move(launch)),
      collector_(collector),
      sender_(sender),
      thread_([this] { Watch(); }) {}

Watchdog::~Watchdog() {
  finishing_ = true;
  if (thread_.joinable()) thread_.join();
}

double Watchdog::IdleSeconds(Deadline until) const {
  return std::max(0.0, std::round(std::chrono::duration<double>(until - last_progress_).count()));
}

void Watchdog::Write(const std::vector<Record>& records) {
  if (records.empty()) return;
  std::ofstream file(folder_ / (launch_ + std::string(kWatchExtension)), std::ios::binary | std::ios::app);
  if (!std::exchange(has_file_, true)) {
    file << FormatRecord(
        Record{std::string(kWatchMagic)}.Add("version", kWatchVersion).Add("launch", launch_).Add("host", HostName()));
  }
  file << FormatRecords(records);
}

void Watchdog::Watch() {
  for (Deadline last_tick = In({}); !finishing_; last_tick = In({})) {
    // The time in which the job is suspended, or the watchdog itself is paused, does not count as a stall.
    if (monitor_.Update(kTick) || command_.is_suspended() || In({}) - last_tick > 10 * kTick) OnProgress();
    if (resumes_at_ && HasPassed(*resumes_at_)) OnResuming();
    if (kills_at_ && HasPassed(*kills_at_)) monitor_.KillAll();
    if (!kills_at_ && !resumes_at_) OnIdle();
  }
}

void Watchdog::OnProgress() {
  last_progress_ = In({});
  if (kills_at_) return;
  if (std::exchange(stage_, Stage::kProgressing) != Stage::kProgressing && has_file_)
    resumes_at_ = In(kProofOfResuming);
  sender_.SetStalled(false);
}

void Watchdog::OnResuming() {
  resumes_at_.reset();
  if (monitor_.HasTrouble()) return;
  Write({{"resumed"}});
  if (std::exchange(has_spoken_, false)) options_.tell("paceline: the job is making progress again.\n");
}

void Watchdog::OnIdle() {
  if (HasPassed(last_progress_ + options_.stall_timeout / 2) && HasPassed(next_question_) &&
      stage_ != Stage::kDeclared) {
    monitor_.AskForProgress();
    if (monitor_.LacksRanks()) monitor_.AskForHandshake();
    next_question_ = In(kQuestionPeriod);
  }
  const std::optional<std::string> verdict = sender_.TakeVerdict();
  if (!HasPassed(last_progress_ + options_.stall_timeout)) return;
  if (stage_ == Stage::kProgressing) {
    const std::vector<Record> snapshot =
        monitor_.Snapshot(Record{"stall"}.Add("idle_seconds", IdleSeconds(In({}))), true);
    if (monitor_.Update({})) return OnProgress();
    Write(snapshot);
    stage_ = Stage::kStalledHere;
    sender_.SetStalled(true);
  }
  if (stage_ != Stage::kStalledHere || !has_file_) return;
  if (!verdict && (sender_.HearsCollector() || (collector_ != nullptr && collector_->HasProgressingHost()))) return;
  Write({{"declared"}});
  Declare(verdict ? options_.relay(*verdict) : options_.describe(folder_));
}

void Watchdog::Declare(const std::string& verdict) {
  stage_ = Stage::kDeclared;
  if (verdict.empty()) return;
  has_spoken_ = true;
  options_.tell("\npaceline: the job has stalled.\n\n" + verdict + "\n" +
                (options_.kills_on_stall ? "paceline: ending the job, as --kill-on-stall asks.\n"
                                         : "paceline: the job is left running.\n"));
  if (collector_ != nullptr && collector_->HasOpenStreams()) {
    collector_->Announce(verdict);
    if (options_.kills_on_stall) std::this_thread::sleep_for(kWaitForOthersToHear);
  }
  if (!options_.kills_on_stall) return;
  kills_at_ = In(kGraceBeforeKill);
  wants_end_ = true;
}

void Watchdog::Finish(int wait_status, bool was_stopped) {
  finishing_ = true;
  thread_.join();
  if (monitor_.Update({})) OnProgress();
  if (kills_at_) return monitor_.KillAll();
  monitor_.NoteEnd(command_.pid(), wait_status);
  if (resumes_at_) OnResuming();
  // A launcher may take half a minute to end its ranks, which is no part of a hang.
  Record head =
      Record{"end"}.Add("idle_seconds", was_stopped ? 0 : IdleSeconds(command_.interrupted_at().value_or(In({}))));
  if (was_stopped || command_.interrupted_at()) head.Add("interrupted", 1);
  if (monitor_.HasTrouble() || monitor_.LacksRanks()) Write(monitor_.Snapshot(head, false));
}

}  // namespace paceline
