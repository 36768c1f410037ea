#include "analysis/over_time/uneven_work.h"

#include <algorithm>
#include <numeric>

#include "analysis/run_analysis.h"

namespace paceline {

std::optional<UnevenWork> UnevenWorkOf(const RunAnalysis& run) {
  constexpr size_t kFewestSteps = 20;
  constexpr double kMostOfOneRank = 0.85;  // Of the lateness.
  const std::vector<const Fact<Recording>*> ranks = RecordingsOf(run);
  if (ranks.size() < 2 || ranks[0]->value.total.exchanges == 0 || run.parallelism.SplitsModel()) return std::nullopt;
  UnevenWork found{.evidence = {ranks.front()->source, ranks.back()->source}};
  std::vector<double> all_work;
  std::vector<double> lateness(ranks.size());
  size_t uneven_steps = 0;
  for (const StepRecord& step : ranks[0]->value.steps) {
    std::vector<double> work;
    double queued = 0;
    for (const Fact<Recording>* rank : ranks) {
      const StepRecord* own = rank->value.FindStep(step.index);
      if (own == nullptr || own->ready.empty()) break;
      work.push_back(own->forward + own->backward);
      queued = std::max(queued, own->queued);
    }
    if (work.size() < ranks.size()) continue;
    const auto [least, most] = std::ranges::minmax_element(work);
    const double mean = std::reduce(work.begin(), work.end()) / static_cast<double>(work.size());
    // A rank that had to wait for a CPU is late with the same work.
    const double lost = std::max(0.0, *most - mean - queued);
    lateness[most - work.begin()] += lost;
    uneven_steps += lost > 0.1 * *most;
    found.lost_seconds += lost;
    found.step_seconds += step.wall;
    ++found.steps;
    all_work.insert(all_work.end(), work.begin(), work.end());
    if (*most - *least <= found.worst_seconds - found.least_seconds) continue;
    found.worst_step = step.index + 1;
    found.worst_rank = ranks[most - work.begin()]->scope.rank;
    found.worst_seconds = *most;
    found.least_seconds = *least;
  }
  // A few long steps are stalls.
  if (found.steps < kFewestSteps || static_cast<double>(uneven_steps) < std::max(5.0, found.steps / 12) ||
      std::ranges::max(lateness) > kMostOfOneRank * found.lost_seconds)
    return std::nullopt;
  found.lost_seconds /= found.steps;
  found.step_seconds /= found.steps;
  std::ranges::sort(all_work);
  found.light_seconds = all_work[all_work.size() / 10];
  found.heavy_seconds = all_work[all_work.size() - 1 - all_work.size() / 10];
  return found;
}

}  // namespace paceline
