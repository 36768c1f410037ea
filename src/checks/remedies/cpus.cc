#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "checks/remedies/remedies.h"

namespace paceline {
namespace {

constexpr double kShortQueueThreads = 0.3;
constexpr double kMostlyShare = 0.7;

double ShareOfCpus(const CpuUse& rank) { return std::max(1.0, std::floor(rank.cpus / rank.sharers)); }

// torchrun gives each rank one thread, which is too few where the CPUs do the computing.
void AddThreads(const CpuUse& rank, const Recording& own, std::vector<Remedy>& out) {
  const double threads = ShareOfCpus(rank);
  if (own.on_gpu || threads <= rank.threads || !own.idle_cpus) return;
  const bool computes = rank.cpus - *own.idle_cpus >= kMostlyShare * rank.sharers * rank.threads;
  if (!computes || *own.idle_cpus < kMostlyShare * rank.sharers) return;
  const double computing = (own.total.forward + own.total.backward + own.total.optimizer) / own.total.wall;
  out.push_back({Set(tunable::kThreads, threads), computing * (1 - rank.threads / threads) / 2});
}

}  // namespace

Remedy RemedyForQueue(const CpuUse& rank) {
  const double share = ShareOfCpus(rank);
  const double gain = rank.threads_waiting / (rank.threads_waiting + share);
  if (rank.threads <= 1)
    return {Set(tunable::kWorkers, share),
            gain,
            {fmt::format("Set num_workers={:.0f}, or give the job more CPUs.", share)}};
  const double threads = std::clamp(share - rank.workers, 1.0, std::ceil(rank.threads / 2));
  return {Set(tunable::kThreads, threads),
          gain,
          {fmt::format("Keep each rank's threads and loader workers within {:.0f} in all:", share),
           {fmt::format("export OMP_NUM_THREADS={:.0f}", threads)}}};
}

void AddCpuRemedies(const RunAnalysis& run, std::vector<Remedy>& out) {
  const auto rank = std::ranges::max_element(run.cpu_use, {}, &CpuUse::threads_waiting);
  if (rank == run.cpu_use.end()) return;
  const Recording& own = RecordingsOf(run)[rank - run.cpu_use.begin()]->value;
  const bool has_too_many = rank->sharers * (rank->threads + rank->workers) > rank->cpus &&
                            (rank->threads > 1 || (rank->workers > ShareOfCpus(*rank) && !own.dataset_digest.empty()));
  if (has_too_many && rank->threads_waiting >= kShortQueueThreads) {
    out.push_back(RemedyForQueue(*rank));
    return;
  }
  AddThreads(*rank, own, out);
  // Only some of the queueing is for another rank's threads.
  if (rank->sharers > 1 && rank->cpus >= rank->sharers)
    out.push_back({SwitchOn({tunable::kAffinity}), own.total.queued / own.total.wall / 2});
}

}  // namespace paceline
