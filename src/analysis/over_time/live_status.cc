#include "analysis/over_time/live_status.h"

#include <algorithm>
#include <cmath>

#include "analysis/over_time/rank_histories.h"

namespace paceline {
namespace {

void AddLink(const Fact<Recording>& fact, LiveStatus& status) {
  constexpr double kShortestSeconds = 2;
  const std::vector<ProcessStatus>& statuses = fact.value.statuses;
  const ProcessStatus& last = statuses.back();
  const auto earlier = std::find_if(statuses.rbegin(), statuses.rend(), [&](const ProcessStatus& other) {
    return last.seconds - other.seconds >= kShortestSeconds;
  });
  if (earlier == statuses.rend() || earlier->sent_bytes == 0 || last.sent_bytes < earlier->sent_bytes) return;
  status.links.push_back(
      {fact.scope.host, 8 * (last.sent_bytes - earlier->sent_bytes) / (last.seconds - earlier->seconds)});
}

void AddPace(const RunAnalysis& run, const RankHistory& rank, LiveStatus& status) {
  const StepRecord& latest = rank.history->latest;
  status.recent_seconds = latest.Pace();
  const std::span<const StepRecord> settled = AfterWarmUp(rank);
  const std::span<const StepRecord> earlier(
      settled.begin(), std::ranges::upper_bound(settled, latest.index - latest.count, {}, &StepRecord::index));
  if (!earlier.empty()) status.earlier_seconds = MeanOver(earlier, &StepRecord::wall);
  if (run.outcome.ending != Ending::kRunning || run.pause) return;
  // Checkpoints and evaluations will go on as they have.
  const double pace = (LoopSeconds(*rank.history) - rank.history->warm_up_seconds) /
                      SumOver(rank.history->stretches, &StepRecord::count);
  if (rank.recording->step_limit > 0) {
    status.eta_seconds = std::max(0.0, rank.recording->step_limit - status.steps) * pace;
  } else if (run.steps_per_epoch >= 1) {
    status.eta_seconds = (*run.steps_per_epoch - std::fmod(status.steps, *run.steps_per_epoch)) * pace;
    status.eta_is_of_epoch = true;
  }
}

}  // namespace

std::optional<LiveStatus> LiveStatusOf(const RunAnalysis& run) {
  if (run.facts.Of<Recording>().empty()) return std::nullopt;
  LiveStatus status{.idle_seconds = HUGE_VAL};
  for (const Fact<Recording>& fact : run.facts.Of<Recording>()) {
    const Recording& recording = fact.value;
    status.idle_seconds = std::min(status.idle_seconds, recording.idle_seconds);
    RankStatus& rank = status.ranks.emplace_back(RankStatus{fact.scope.rank, fact.scope.host});
    if (const StepRecord& latest = recording.history.latest; latest.count > 0) {
      rank.seconds = PhasesOf(latest);
      status.steps = std::max(status.steps, latest.index + 1);
    }
    if (recording.statuses.empty()) continue;
    const ProcessStatus& last = recording.statuses.back();
    status.steps = std::max(status.steps, last.steps);
    if (last.host_bytes > 0) rank.host_bytes = last.host_bytes;
    if (last.device_bytes > 0) rank.device_bytes = last.device_bytes;
    if (run.SpansHosts() && std::ranges::count(status.links, rank.host, &LinkUse::host) == 0) AddLink(fact, status);
  }
  std::ranges::sort(status.ranks, {}, &RankStatus::rank);
  if (const std::vector<RankHistory> ranks = HistoriesOf(run); !ranks.empty() && ranks[0].recording != nullptr)
    AddPace(run, ranks[0], status);
  return status;
}

}  // namespace paceline
