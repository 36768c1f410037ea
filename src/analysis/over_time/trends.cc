#include "analysis/over_time/trends.h"

#include <algorithm>
#include <map>

#include "analysis/over_time/rank_histories.h"
#include "analysis/run_analysis.h"
#include "base/statistics.h"

namespace paceline {
namespace {

// Neighbouring stretches, by their median.
struct Group {
  double first_step;
  double steps;
  double pace;
};

std::vector<Group> GroupsOf(std::span<const StepRecord> stretches) {
  constexpr size_t kMostGroups = 100;
  const size_t width = (stretches.size() + kMostGroups - 1) / kMostGroups;
  std::vector<Group> groups;
  for (size_t i = 0; i < stretches.size(); i += width) {
    const std::span<const StepRecord> part = stretches.subspan(i, std::min(width, stretches.size() - i));
    std::vector<double> paces(part.size());
    std::ranges::transform(part, paces.begin(), &StepRecord::Pace);
    groups.push_back({part[0].index + 2 - part[0].count, SumOver(part, &StepRecord::count), Median(paces)});
  }
  return groups;
}

double MedianPace(std::span<const Group> groups) {
  std::vector<double> paces(groups.size());
  std::ranges::transform(groups, paces.begin(), &Group::pace);
  return Median(paces);
}

double DistanceFromMedian(std::span<const Group> groups) {
  const double median = MedianPace(groups);
  double distance = 0;
  for (const Group& group : groups) distance += std::abs(group.pace - median);
  return distance;
}

// Fits a line and a single leap, and takes the closer if it explains most of the differences between the steps.
std::optional<Slowing> FitChange(std::span<const Group> groups) {
  constexpr size_t kFewestGroups = 4;
  constexpr size_t kFewestOnEachSide = 5;
  constexpr double kMostUnexplained = 0.5;
  constexpr double kClearRise = 1.1;
  const size_t count = groups.size();
  if (count < kFewestGroups) return std::nullopt;
  const auto fails_to_rise = [](const Group& a, const Group& b) { return b.pace < kClearRise * a.pace; };
  if (count < 2 * kFewestOnEachSide && std::ranges::adjacent_find(groups, fails_to_rise) != groups.end())
    return std::nullopt;

  const size_t end = std::max<size_t>(1, count / 10);
  Slowing found{MedianPace(groups.first(end)), MedianPace(groups.last(end)), groups[0].first_step,
                groups.back().first_step + groups.back().steps - 1};
  const double slope = (found.late_seconds - found.early_seconds) / static_cast<double>(count - end);
  double least = 0;
  for (size_t i = 0; i < count; ++i)
    least += std::abs(groups[i].pace - found.early_seconds -
                      slope * (static_cast<double>(i) - static_cast<double>(end - 1) / 2));
  const double last_pace = MedianPace(groups.last(std::min<size_t>(3, end)));
  for (size_t split = kFewestOnEachSide; split + kFewestOnEachSide <= count; ++split) {
    const double distance = DistanceFromMedian(groups.first(split)) + DistanceFromMedian(groups.subspan(split));
    if (distance >= least) continue;
    least = distance;
    found = {MedianPace(groups.first(split)), MedianPace(groups.subspan(split)), groups[split].first_step,
             found.last_step, true};
  }
  const bool has_recovered = last_pace < (found.early_seconds + found.late_seconds) / 2;
  if (has_recovered || least > kMostUnexplained * DistanceFromMedian(groups)) return std::nullopt;
  return found;
}

using Windows = std::pair<double, double>;  // The last of the early steps, and the first of the late.

template <typename Figure>
double GrowthOf(const RankHistory& rank, Windows windows, Figure figure) {
  const std::span<const StepRecord> all = AfterWarmUp(rank);
  const auto from = [&](double step) { return std::ranges::lower_bound(all, step - 1, {}, &StepRecord::index); };
  return MeanOver({from(windows.second), all.end()}, figure) - MeanOver({all.begin(), from(windows.first + 1)}, figure);
}

void Locate(const std::vector<RankHistory>& ranks, Windows windows, Slowing& found) {
  const double growth = GrowthOf(ranks[0], windows, &StepRecord::wall);
  const RankHistory* worst = ranks.data();
  double worst_growth = 0;
  double queued = 0;
  for (const RankHistory& rank : ranks) {
    const double own = GrowthOf(rank, windows, [](const StepRecord& step) { return step.wall - step.Communication(); });
    queued += GrowthOf(rank, windows, &StepRecord::queued);
    if (own > growth / 2) found.ranks.push_back(rank.rank);
    if (own > worst_growth) std::tie(worst, worst_growth) = std::pair(&rank, own);
  }
  if (found.ranks.size() == ranks.size()) found.ranks.clear();
  found.waits_for_cpu = queued > kQueuedShare * growth;
  const auto of = [&](auto figure) { return GrowthOf(*worst, windows, figure); };
  const std::pair<double, std::string_view> phases[] = {
      {of(&StepRecord::data), "the wait for data"},  {of(&StepRecord::forward), "forward"},
      {of(&StepRecord::backward), "backward"},       {of(&StepRecord::Communication), "communication"},
      {of(&StepRecord::optimizer), "the optimizer"}, {of(&StepRecord::Rest), "the code between steps"}};
  found.phase = std::ranges::max(phases).second;
}

// Activations come and go within a step, so each quarter of the run counts by its least.
std::optional<MemoryGrowth> GrowthOfMemory(const Recording& recording, bool on_device) {
  constexpr size_t kParts = 4;
  constexpr double kFewestSteps = 20;
  constexpr double kSettledSteps = 5;
  constexpr double kSmallestBytes = 200e6;
  constexpr double kSmallestShare = 0.1;
  constexpr double kSteadyShare = 0.4;  // Of the mean rate, in each part.
  const auto bytes = on_device ? &ProcessStatus::device_bytes : &ProcessStatus::host_bytes;
  std::vector<ProcessStatus> statuses;
  for (const ProcessStatus& status : recording.statuses) {
    if (status.steps >= kSettledSteps && status.*bytes > 0 &&
        (statuses.empty() || status.steps > statuses.back().steps))
      statuses.push_back(status);
  }
  if (statuses.size() < 2 * kParts || statuses.back().steps - statuses[0].steps < kFewestSteps) return std::nullopt;
  std::vector<ProcessStatus> least;
  for (size_t part = 0; part < kParts; ++part) {
    const size_t begin = part * statuses.size() / kParts;
    least.push_back(
        std::ranges::min(std::span(statuses).subspan(begin, (part + 1) * statuses.size() / kParts - begin), {}, bytes));
  }
  const auto rate = [&](const ProcessStatus& from, const ProcessStatus& to) {
    return (to.*bytes - from.*bytes) / (to.steps - from.steps);
  };
  const double mean_rate = rate(least[0], least.back());
  if (least.back().*bytes - least[0].*bytes < std::max(kSmallestBytes, kSmallestShare * least[0].*bytes))
    return std::nullopt;
  // The very last status may follow the script's own clean-up.
  const ProcessStatus last = std::ranges::max(std::span(statuses).last(2), {}, bytes);
  if (last.steps > least.back().steps) least.push_back(last);
  for (size_t part = 1; part < least.size(); ++part) {
    if (rate(least[part - 1], least[part]) < kSteadyShare * mean_rate) return std::nullopt;
  }
  MemoryGrowth found{on_device, {}, least[0].*bytes, last.*bytes, mean_rate, last.steps - least[0].steps};
  const double free = on_device ? last.free_device_bytes : last.free_host_bytes;
  if (free > 0) found.seconds_left = free / mean_rate * (last.seconds - least[0].seconds) / found.steps;
  found.source = recording.status_source;
  return found;
}

}  // namespace

std::optional<Slowing> FindSlowing(const RunAnalysis& run) {
  constexpr double kSmallestFactor = 1.3;
  constexpr double kSmallestLoggedFactor = 1.5;  // A log cannot show other load on its host.
  constexpr double kSmallestCpuFactor = 1.7;     // The speed of a shared CPU itself varies by half.
  constexpr double kSmallestShare = 0.1;
  constexpr double kShortestLossSeconds = 2.5;
  const std::vector<RankHistory> ranks = HistoriesOf(run);
  if (ranks.empty()) return std::nullopt;
  const std::vector<Group> groups = GroupsOf(AfterWarmUp(ranks[0]));
  std::optional<Slowing> found = FitChange(groups);
  const bool is_recorded = ranks[0].recording != nullptr;
  const double least = !is_recorded ? kSmallestLoggedFactor : run.UsesGpus() ? kSmallestFactor : kSmallestCpuFactor;
  if (!found || found->late_seconds < least * found->early_seconds) return std::nullopt;
  double lost = 0;
  for (const Group& group : groups) lost += group.steps * (group.pace - found->early_seconds);
  found->lost_share = lost / LoopSeconds(*ranks[0].history);
  if (found->lost_share < kSmallestShare || lost < kShortestLossSeconds) return std::nullopt;
  if (!is_recorded) return found;

  const double fifth = (found->last_step - groups[0].first_step) / 5;
  const Windows windows = found->is_sudden ? Windows{found->first_step - 1, found->first_step}
                                           : Windows{groups[0].first_step + fifth, found->last_step - fifth};
  Locate(ranks, windows, *found);
  const double tokens = MeanOver(ranks[0].history->stretches, &StepRecord::tokens);
  const bool grows_by_design = GrowthOf(ranks[0], windows, &StepRecord::tokens) > tokens / 5 ||
                               GrowthOf(ranks[0], windows, &StepRecord::backwards) > 0.5;
  if (grows_by_design || (found->waits_for_cpu && lost < kLongQueuedLossSeconds)) return std::nullopt;
  return found;
}

std::optional<MemoryGrowth> FindMemoryGrowth(const RunAnalysis& run) {
  const std::vector<Fact<Recording>>& recordings = run.facts.Of<Recording>();
  for (const bool on_device : {true, false}) {
    std::vector<std::pair<const Fact<Recording>*, MemoryGrowth>> growing;
    std::map<std::string_view, double> on_host;
    for (const Fact<Recording>& recording : recordings) {
      if (std::optional<MemoryGrowth> own = GrowthOfMemory(recording.value, on_device)) {
        growing.emplace_back(&recording, std::move(*own));
        ++on_host[recording.scope.host];
      }
    }
    if (growing.empty()) continue;
    std::vector<int> ranks;
    for (auto& [recording, growth] : growing) {
      if (growing.size() < recordings.size()) ranks.push_back(recording->scope.rank);
      if (growth.seconds_left && !on_device) *growth.seconds_left /= on_host[recording->scope.host];
    }
    MemoryGrowth found = std::ranges::min(growing, {}, [](const auto& own) {
                           return own.second.seconds_left.value_or(HUGE_VAL);
                         }).second;
    found.ranks = std::move(ranks);
    return found;
  }
  return std::nullopt;
}

}  // namespace paceline
