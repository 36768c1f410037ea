#include "tune/coordinator.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "base/units.h"
#include "launch/run_folder.h"
#include "report/json.h"
#include "report/terminal_page.h"
#include "report/tuning.h"
#include "tune/host_group.h"
#include "tune/networks.h"
#include "tune/search.h"
#include "tune/trial_length.h"
#include "tune/worker.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;
using State = TrialStatus::State;
using Measured = std::shared_ptr<MeasuredTrial>;

constexpr auto kTick = 100ms;
constexpr auto kWritingWait = 500ms;  // For every rank's recorder to write the steps that it holds.
constexpr auto kLongestWaitForHosts = 5s;

double SecondsBetween(Deadline from, Deadline to) { return std::chrono::duration<double>(to - from).count(); }

class Coordinator {
 public:
  Coordinator(const TuneOptions& options, std::filesystem::path home) : options_(options), home_(std::move(home)) {}

  TuneResult Run() {
    TuneResult result;
    try {
      options_.tell("Trial 1: no settings, as the baseline.");
      trial_ = std::make_unique<LocalTrial>(options_, home_, TrialOrder(), group_.invitation());
      group_.Open();  // After the fork, since it starts a thread.
      const std::optional<TrialLength> length = Await({});
      if (!length) {
        group_.Close();
        const Invitation invitation = *Invitation::Read(trial_->folder());
        return Follow(options_, invitation, std::move(trial_), end_of_budget_);
      }
      baseline_length_ = length;
      const Measured baseline = Collect(kLongestWaitForHosts);
      group_.Close();
      result = Render(Search(baseline, HostsFor(*baseline), options_.tell));
      result.job = baseline->job;
    } catch (const Error& error) {
      result.failure =
          fmt::format("cannot tune, since {}. The job's output is in {}", error.what(), trial_->log().string());
    }
    trial_->End();
    group_.Finish(result);
    return result;
  }

 private:
  Hosts HostsFor(const MeasuredTrial& baseline) {
    Hosts hosts{
        .run = [this](const TrialOrder& order, const TunedSettings& best) { return RunTrial(order, best); },
        .has_time_for = [this](int trials) { return trials * trial_seconds_ < SecondsBetween(In(0s), end_of_budget_); },
        .other_networks = UnusedNetworks(baseline.run()),
        .allows_lossy = options_.allows_lossy && group_.AllAllowLossy()};
    std::erase_if(hosts.other_networks, [&](const std::string& network) { return !group_.AreAllOn(network); });
    return hosts;
  }

  static TuneResult Render(const Report& report) {
    TerminalPage page(false);
    WriteTuning(*report.tuning, page);
    return {report.tuning->settings, report.tuning->speedup, {}, page.text(), RenderJson(report, {})};
  }

  Measured RunTrial(const TrialOrder& order, const TunedSettings& best) {
    ThrowIfStopped();
    trial_ = std::make_unique<LocalTrial>(options_, home_, order, kNoInvitation);
    const Deadline begun = In(0s);
    group_.Start(order, best);
    Await(order);
    if (failure_.empty()) trial_seconds_ = SecondsBetween(begun, In(0s));
    return Collect(0s);
  }

  void ThrowIfStopped() const {
    if (options_.is_interrupted()) throw TuningStopped("it was interrupted");
    if (HasPassed(end_of_budget_)) throw TuningStopped("the budget ran out");
  }

  // Sets `failure_` if the trial is lost. Returns nothing if the baseline shows that another host coordinates.
  std::optional<TrialLength> Await(const TrialOrder& order) {
    TrialLength length(order, std::chrono::duration<double>(options_.budget).count(),
                       baseline_length_ ? &*baseline_length_ : nullptr);
    std::vector<TrialStatus> statuses;
    const auto find = [&](State state) { return std::ranges::find(statuses, state, &TrialStatus::state); };
    const auto has = [&](State state) { return find(state) != statuses.end(); };
    const Deadline begun = In(0s);
    do {
      std::this_thread::sleep_for(kTick);
      statuses = group_.Statuses();
      statuses.insert(statuses.begin(), trial_->Status());
      if (!baseline_length_ && Invitation::Read(trial_->folder())) return std::nullopt;
      ThrowIfStopped();
      length.Update(trial_->Steps(), SecondsBetween(begun, In(0s)), trial_->IsFetching());
    } while (has(State::kRunning) && !has(State::kFailed) && !has(State::kAtCheckpoint) && !length.IsEnough() &&
             !length.HasHung());
    if (!length.IsEnough()) {
      std::this_thread::sleep_for(kWritingWait);
      length.Update(trial_->Steps(), SecondsBetween(begun, In(0s)), trial_->IsFetching());
    }

    draws_ = std::ranges::any_of(statuses, &TrialStatus::draws);
    const std::string steps = Plural(length.steps(), "step");
    failure_.clear();
    if (has(State::kFailed)) {
      failure_ = find(State::kFailed)->detail;
    } else if (has(State::kAtCheckpoint)) {
      if (length.steps() < kFewestTrialSteps)
        failure_ = fmt::format(
            "after {} the script would write or remove {}, and a trial needs {}. Have it save later, and into a new "
            "folder",
            steps, find(State::kAtCheckpoint)->detail, kFewestTrialSteps);
    } else if (length.HasHung()) {
      failure_ = fmt::format("after {} it hung for {}", steps, FormatSeconds(length.idle_seconds()));
    } else if (length.steps() < kFewestTrialSteps) {
      failure_ = fmt::format("the job ended after {}, and a trial needs {}", steps, kFewestTrialSteps);
    }
    return length;
  }

  // Ends the trial on all hosts. Throws Error if it is lost.
  Measured Collect(std::chrono::seconds wait_for_hosts) {
    const std::filesystem::path& folder = trial_->folder();
    // The others are told first, since their ranks fail once ours are gone.
    group_.End(folder, [&] { trial_->End(); });
    // After a short baseline, a host may still be on its way.
    const Deadline give_up = In(wait_for_hosts);
    for (; !ReadRanksPresent(folder).IsComplete() && !HasPassed(give_up); group_.End(folder, [] {}))
      std::this_thread::sleep_for(kTick);
    if (!failure_.empty()) {
      const std::string error = failure_.starts_with("the command") ? FindException(folder) : "";
      throw Error(error.empty() ? failure_ : fmt::format("a rank raised {}", error));
    }
    Measured measured = ReadTrial(folder);
    measured->draws = draws_;
    return measured;
  }

  const TuneOptions& options_;
  const std::filesystem::path home_;
  const Deadline end_of_budget_ = In(options_.budget);
  HostGroup group_;
  std::unique_ptr<LocalTrial> trial_;
  std::optional<TrialLength> baseline_length_;
  double trial_seconds_ = 0;  // Not the baseline's, which includes downloads and the wait for the other hosts.
  // Of the latest trial.
  std::string failure_;
  bool draws_ = false;
};

}  // namespace

TuneResult Tune(const TuneOptions& options, const std::filesystem::path& home) {
  return Coordinator(options, home).Run();
}

}  // namespace paceline
