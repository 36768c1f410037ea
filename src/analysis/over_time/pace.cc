#include "analysis/over_time/pace.h"

#include <algorithm>
#include <cmath>

#include "analysis/over_time/rank_histories.h"
#include "base/statistics.h"

namespace paceline {
namespace {

using Steps = std::span<const StepRecord>;

constexpr size_t kBlocks = 10;
constexpr size_t kFewestBlocks = 4;
constexpr size_t kFewestPaces = 20;
// A CPU whose speed varies within a run also drifts between runs, by this share of the mean step's lead over the
// fastest.
constexpr double kDriftShare = 0.2;
constexpr size_t kFastPercent = 5;  // The percentile that stands for the fastest steps.

Steps CountedSteps(const RankHistory& rank) {
  const Steps settled = AfterWarmUp(rank);
  const std::vector<StepRecord>& all = rank.history->stretches;
  const auto counted = std::ranges::lower_bound(all, kLongestWarmUpSteps, {}, &StepRecord::index);
  const bool is_long = rank.recording != nullptr && !rank.recording->fix && std::to_address(counted) < settled.data();
  return is_long ? Steps(counted, all.end()) : settled;
}

double UnqueuedPace(Steps steps) { return MeanOver(steps, &StepRecord::wall) - MeanOver(steps, &StepRecord::queued); }

// Neighbouring steps are alike, so the noise is that between a few long blocks of them.
std::optional<Noise> NoiseOf(Steps steps, double seconds) {
  const size_t blocks = std::min(kBlocks, steps.size());
  if (blocks < kFewestBlocks) return std::nullopt;
  std::vector<double> means;
  for (size_t block = 0; block < blocks; ++block) {
    const size_t begin = block * steps.size() / blocks;
    means.push_back(UnqueuedPace(steps.subspan(begin, (block + 1) * steps.size() / blocks - begin)) / seconds);
  }
  return Noise{VarianceOfMean(means), static_cast<double>(means.size() - 1)};
}

// In rising order. The recorder reads the wait for a CPU only every 20 ms, so shorter steps are taken together.
std::vector<double> UnqueuedPaces(Steps steps) {
  constexpr double kShortestSingleSeconds = 0.02;
  constexpr double kGroupSeconds = 0.1;
  const double usual = UnqueuedPace(steps) * SumOver(steps, &StepRecord::count) / static_cast<double>(steps.size());
  if (!(usual > 0)) return {};
  const size_t width = usual >= kShortestSingleSeconds ? 1 : static_cast<size_t>(std::min(kGroupSeconds / usual, 1e3));
  std::vector<double> paces;
  for (size_t i = 0; i + width <= steps.size(); ++i) paces.push_back(UnqueuedPace(steps.subspan(i, width)));
  std::ranges::sort(paces);
  return paces;
}

double Percentile(const std::vector<double>& sorted, size_t percent) { return sorted[sorted.size() * percent / 100]; }

}  // namespace

WholePace WholePaceOf(const RunAnalysis& run) {
  const std::vector<RankHistory> ranks = HistoriesOf(run);
  if (ranks.empty() || !(run.seconds[Phase::kStep] > 0)) return {};
  const double step = *run.seconds[Phase::kStep];
  const Steps steps = CountedSteps(ranks[0]);
  WholePace pace{.steps = SumOver(steps, &StepRecord::count)};
  if (ranks[0].recording == nullptr) {
    pace.unqueued.noise = pace.fastest.noise = NoiseOf(steps, step);
    return pace;
  }
  const History& history = *ranks[0].history;
  double episodes = 0;
  for (const EpisodeTotal& total : history.totals)
    episodes += total.seconds / SumOver(history.stretches, &StepRecord::count);
  const double ordinary = MeanOver(steps, &StepRecord::wall);
  double queued = 0;
  std::vector<double> fastest;
  for (const RankHistory& rank : ranks) {
    const Steps counted = CountedSteps(rank);
    queued = std::max(queued, MeanOver(counted, &StepRecord::queued));
    std::vector<double> own = UnqueuedPaces(counted);
    if (own.size() >= kFewestPaces &&
        (fastest.empty() || Percentile(own, kFastPercent) < Percentile(fastest, kFastPercent)))
      fastest = std::move(own);
  }
  const double unqueued = std::max(ordinary / 100, ordinary - queued) + episodes;
  pace.factor = (ordinary + episodes) / step;
  pace.fastest = pace.unqueued = {unqueued / step, NoiseOf(steps, unqueued)};
  if (!fastest.empty() && Percentile(fastest, kFastPercent) > 0) {
    // Chance moves this percentile of 90 steps by two points if they are independent, and by more as they are not.
    const double seconds = Percentile(fastest, kFastPercent) + episodes;
    const double by_chance = (Percentile(fastest, 10) - Percentile(fastest, 3)) / 2;
    const double spread = std::hypot(by_chance, kDriftShare * (unqueued - seconds)) / seconds;
    pace.fastest = {seconds / step, Noise{spread * spread * 90 / static_cast<double>(fastest.size()), kBlocks - 1.0}};
  }
  // Stalls that keep no period might as well have been fewer or more.
  for (const Episode& episode : history.episodes) {
    if (episode.kind != EpisodeKind::kStall || run.episodes->Of(EpisodeKind::kStall).period) continue;
    for (PaceEstimate* estimate : {&pace.unqueued, &pace.fastest}) {
      if (estimate->noise) estimate->noise->variance += std::pow(episode.seconds / (unqueued * pace.steps), 2);
    }
  }
  return pace;
}

}  // namespace paceline
