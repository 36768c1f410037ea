#include "analysis/over_time/episodes.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/over_time/rank_histories.h"
#include "analysis/run_analysis.h"
#include "base/statistics.h"

namespace paceline {
namespace {

using enum EpisodeKind;

constexpr size_t IndexOf(EpisodeKind kind) { return static_cast<size_t>(kind); }

// An episode of the first rank, with those of the ranks that caused it.
struct Blamed {
  const Episode* episode;
  std::optional<EpisodeKind> kind;  // Absent if it is no episode after all.
  std::vector<std::pair<int, const Episode*>> culprits;

  const Episode& Cause() const { return culprits.empty() ? *episode : *culprits[0].second; }
};

bool IsComputing(const Episode& episode) {
  return episode.excess.forward + episode.excess.backward > episode.seconds / 2;
}

// A rank that stops after its backward is waited for in the next step.
const Episode* FindOwnEpisode(const History& history, const Episode& awaited) {
  const Episode* found = nullptr;
  auto episode = std::ranges::lower_bound(history.episodes, awaited.step - 1, {}, &Episode::step);
  for (; episode != history.episodes.end() && episode->step <= awaited.step; ++episode) {
    // An evaluation's own collectives are part of it. Those beside a checkpoint wait for the rank that saves.
    const bool evaluates = episode->excess.pause > 0 && episode->kind != kCheckpoint;
    const double own = episode->seconds - (evaluates ? 0 : episode->excess.Communication());
    const bool is_closer = found == nullptr || found->step < episode->step || episode->kind == awaited.kind;
    if (own >= awaited.seconds / 2 && is_closer) found = &*episode;
  }
  return found;
}

Blamed Blame(const Episode& episode, const std::vector<RankHistory>& ranks, bool hides_waits) {
  Blamed blamed{&episode, episode.kind};
  for (const RankHistory& rank : ranks) {
    if (const Episode* own = FindOwnEpisode(*rank.history, episode)) blamed.culprits.emplace_back(rank.rank, own);
  }
  // Where the model is split, or buffers are broadcast, a rank waits inside its forward or backward.
  const auto computes = [](const auto& culprit) { return IsComputing(*culprit.second); };
  if (hides_waits || !std::ranges::all_of(blamed.culprits, computes)) std::erase_if(blamed.culprits, computes);
  if (episode.kind != kStall) return blamed;
  const Episode& cause = blamed.Cause();
  blamed.kind = cause.kind == kStall && cause.sample ? PurposeOf(*cause.sample).value_or(kStall) : cause.kind;
  return blamed;
}

std::optional<double> PeriodOf(const std::vector<const Blamed*>& episodes) {
  constexpr double kRegularShare = 0.75;
  std::vector<double> gaps;
  for (size_t i = 1; i < episodes.size(); ++i)
    gaps.push_back(episodes[i]->episode->step - episodes[i - 1]->episode->step);
  const double gap = Median(gaps);
  // Of two, the first must have come after as many steps.
  const bool is_shown = gaps.size() > 1 || (gaps.size() == 1 && episodes[0]->episode->step == gap);
  const auto regular = static_cast<double>(std::ranges::count(gaps, gap));
  if (!is_shown || gap < 1 || regular < kRegularShare * static_cast<double>(gaps.size())) return std::nullopt;
  return gap;
}

// Long batches that come often, at random and on any rank, are the job's work. So is a short wait for a busy CPU.
void DropStallsOfWork(std::vector<Blamed>& all, size_t ranks, const History& history) {
  constexpr double kFrequentShare = 0.03;
  constexpr size_t kFewestLongBatches = 4;
  constexpr double kLongestBatchFactor = 20;
  const auto is_queued = [](const Blamed& blamed) {
    return blamed.Cause().excess.queued > kQueuedShare * blamed.episode->seconds;
  };
  double queued_seconds = 0;
  std::vector<const Blamed*> batches;
  std::set<int> culprits;
  for (const Blamed& blamed : all) {
    if (blamed.kind != kStall) continue;
    if (is_queued(blamed)) queued_seconds += blamed.episode->seconds;
    if (blamed.culprits.empty() || !IsComputing(blamed.Cause()) ||
        blamed.episode->seconds > kLongestBatchFactor * blamed.episode->usual_seconds)
      continue;
    batches.push_back(&blamed);
    culprits.insert(blamed.culprits[0].first);
  }
  const double steps =
      history.stretches.back().index -
      (history.TotalOf(kStall).count > static_cast<double>(all.size()) && !all.empty() ? all[0].episode->step : 0);
  const bool is_work = batches.size() >= kFewestLongBatches &&
                       static_cast<double>(batches.size()) >= kFrequentShare * steps && !PeriodOf(batches) &&
                       (ranks == 1 || culprits.size() > 1);
  for (Blamed& blamed : all) {
    if (blamed.kind != kStall) continue;
    if ((is_work && std::ranges::binary_search(batches, &blamed)) ||
        (queued_seconds < kLongQueuedLossSeconds && is_queued(blamed)))
      blamed.kind.reset();
  }
}

void SetPhase(const Episode& episode, Recurrence& recurrence) {
  const StepRecord& excess = episode.excess;
  const std::pair<double, std::string_view> phases[] = {
      {excess.data, "to waiting for a batch"}, {excess.Communication(), "to collectives"},
      {excess.forward, "to forward"},          {excess.backward, "to backward"},
      {excess.optimizer, "to the optimizer"},  {excess.Rest(), "to code outside forward and backward"}};
  const auto* largest = std::ranges::max_element(phases);
  recurrence.phase = largest->second;
  recurrence.is_in_data = largest == &phases[0];
  recurrence.is_in_communication = largest == &phases[1];
}

void Describe(const std::vector<const Blamed*>& episodes, const std::vector<RankHistory>& ranks,
              Recurrence& recurrence) {
  constexpr double kBlamedShare = 0.15;
  std::map<int, double> by_rank;
  double seconds = 0;
  for (const Blamed* blamed : episodes) {
    seconds += blamed->episode->seconds;
    recurrence.steps.push_back(blamed->episode->step + 1);
    if (blamed->culprits.size() == ranks.size()) continue;
    for (const auto& [rank, own] : blamed->culprits) by_rank[rank] += blamed->episode->seconds;
  }
  for (const auto& [rank, own] : by_rank) {
    if (own >= kBlamedShare * seconds) recurrence.ranks.push_back(rank);
  }
  recurrence.period = PeriodOf(episodes);
  recurrence.longest = (*std::ranges::max_element(episodes, {}, [](const Blamed* blamed) {
                         return std::pair(blamed->Cause().source.has_value(), blamed->episode->seconds);
                       }))->Cause();
  if (ranks[0].recording != nullptr) return SetPhase(recurrence.longest, recurrence);
  recurrence.shares_steps = recurrence.longest.excess.saves > 0 && recurrence.longest.excess.evaluations > 0;
}

}  // namespace

std::optional<Episodes> EpisodesOf(const RunAnalysis& run) {
  const std::vector<RankHistory> ranks = HistoriesOf(run);
  if (ranks.empty()) return std::nullopt;
  const History& first = *ranks[0].history;
  Episodes found{.is_recorded = ranks[0].recording != nullptr};
  std::vector<Blamed> all;
  all.reserve(first.episodes.size());
  for (const Episode& episode : first.episodes)
    all.push_back(Blame(episode, ranks, run.parallelism.SplitsModel() && !run.TimesSplitWaits()));
  DropStallsOfWork(all, ranks.size(), first);

  // Episodes that are no longer kept are taken to be like those that are.
  std::array<EpisodeTotal, kEpisodeKinds> kept;
  for (const Episode& episode : first.episodes) {
    ++kept[IndexOf(episode.kind)].count;
    kept[IndexOf(episode.kind)].seconds += episode.seconds;
  }
  std::array<std::vector<const Blamed*>, kEpisodeKinds> by_kind;
  for (const Blamed& blamed : all) {
    if (!blamed.kind) continue;
    const size_t own = IndexOf(blamed.episode->kind);
    Recurrence& recurrence = found.kinds[IndexOf(*blamed.kind)];
    recurrence.count += first.totals[own].count / kept[own].count;
    recurrence.seconds += blamed.episode->seconds * first.totals[own].seconds / kept[own].seconds;
    by_kind[IndexOf(*blamed.kind)].push_back(&blamed);
    found.latest.emplace_back(*blamed.episode).kind = *blamed.kind;
  }
  for (size_t kind = 0; kind < kEpisodeKinds; ++kind) {
    Recurrence& recurrence = found.kinds[kind];
    if (kept[kind].count == 0) {
      recurrence.count += first.totals[kind].count;
      recurrence.seconds += first.totals[kind].seconds;
    }
    recurrence.share = recurrence.seconds / LoopSeconds(first);
    if (!by_kind[kind].empty()) Describe(by_kind[kind], ranks, recurrence);
  }
  for (const RankHistory& rank : ranks) {
    if (rank.recording == nullptr) continue;
    found.kinds[IndexOf(kCheckpoint)].goes_on_after_steps |= rank.recording->tail.saves > 0;
    found.kinds[IndexOf(kEvaluation)].goes_on_after_steps |= rank.recording->tail.pause > 0;
  }
  return found;
}

}  // namespace paceline
