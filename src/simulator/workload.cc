#include "simulator/workload.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/steps.h"

namespace paceline {
namespace {

// A cycle is the end of one step, after its backward, and the next step up to the end of its backward.
bool AddRank(const Recording& recording, double index, size_t marks, Cycle& cycle) {
  const StepRecord* step = recording.FindStep(index);
  if (step == nullptr || step->ready.size() != marks) return false;
  const StepRecord* before = recording.FindStep(index - 1);
  if (before == nullptr || before->ready.empty()) before = step;
  const double tail = before->wall - before->backward_end;
  const double last_ready = *std::ranges::max_element(step->ready);

  RankCycle& rank = cycle.ranks.emplace_back();
  rank.data = step->data;
  rank.work = std::max(0.0, tail + step->backward_end - step->exposed - step->collectives);
  for (const double ready : step->ready) rank.ready.push_back(std::max(0.0, rank.work - (last_ready - ready)));
  const bool is_first = cycle.ranks.size() == 1;
  cycle.other_collectives = is_first ? step->collectives : std::min(cycle.other_collectives, step->collectives);
  if (!is_first) return true;
  // Modules that exchange in turn make one pass over the gradients; micro-batches make one each.
  cycle.exchanges = std::max(1.0, std::round(step->exchanges / std::max(1.0, step->updates)));
  cycle.measured_seconds = tail + step->backward_end;
  return true;
}

}  // namespace

double Workload::GradientBytes() const { return std::accumulate(layout.bytes.begin(), layout.bytes.end(), 0.0); }

double Workload::MeanMeasuredSeconds() const {
  double sum = 0;
  for (const Cycle& cycle : cycles) sum += cycle.measured_seconds;
  return sum / static_cast<double>(cycles.size());
}

Workload MakeWorkload(const std::vector<const Recording*>& ranks) {
  if (ranks.empty() || ranks[0]->layout.marked.empty()) return {};
  const Recording& first = *ranks[0];
  Workload workload{.layout = first.layout,
                    .on_gpu = first.on_gpu,
                    .has_spare_cpu = first.on_gpu || first.cpus > first.threads,
                    .includes_exchange = first.total.exchanges > 0 && first.group_size > 1};
  for (const StepRecord& step : first.steps) {
    Cycle cycle;
    const auto add = [&](const Recording* rank) {
      return AddRank(*rank, step.index, first.layout.marked.size(), cycle);
    };
    if (!std::ranges::all_of(ranks, add) || cycle.measured_seconds <= 0) continue;
    workload.cycles.push_back(std::move(cycle));
  }
  const auto warm_up = static_cast<ptrdiff_t>(CountWarmUp(workload.cycles, &Cycle::measured_seconds));
  workload.cycles.erase(workload.cycles.begin(), workload.cycles.begin() + warm_up);
  return workload;
}

Workload AssumeWorkload(double gradient_bytes, double step_seconds, GradientTiming timing) {
  constexpr int kTensors = 200;
  // A CNN's weights are in its last layers, and a small language model's in its embedding.
  const double exponent = timing == GradientTiming::kEarly ? 4 : timing == GradientTiming::kEven ? 1 : 0;
  Workload workload;
  RankCycle rank{.work = step_seconds};
  for (int i = 0; i < kTensors; ++i) {
    workload.layout.bytes.push_back(gradient_bytes / kTensors);
    workload.layout.marked.push_back(i);
    rank.ready.push_back(step_seconds *
                         (1 - kBackwardShare + kBackwardShare * std::pow((i + 1.0) / kTensors, exponent)));
  }
  workload.cycles.push_back({.ranks = {rank}, .measured_seconds = step_seconds});
  return workload;
}

}  // namespace paceline
