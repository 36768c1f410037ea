#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "checks/remedies/remedies.h"

namespace paceline {
namespace {

constexpr double kMostlyShare = 0.7;
constexpr double kFewestIdleCpus = 0.4;
constexpr double kMostWorkers = 16;
constexpr double kHeadroom = 1.2;  // Batches vary, so workers that only just keep up still leave waits.
constexpr double kDeeperPrefetch = 8;

// The agent makes no digest of an IterableDataset, whose order of samples depends on its workers.
bool HasIterableDataset(const RunAnalysis& run) {
  return run.facts.Value(Measure::kWorkers) &&
         std::ranges::any_of(RecordingsOf(run), [](const auto* rank) { return rank->value.dataset_digest.empty(); });
}

double GainOf(const RunAnalysis& run, const DataWait& wait) {
  return run.GainOf(Change::kNoDataWait).value_or(wait.share());
}

Remedy KeepWorkers(const RunAnalysis& run, const DataWait& wait) {
  const double share = wait.first_batch_seconds / wait.seconds;
  const std::string cost = fmt::format("{} of the wait is for each epoch's first batch. ", FormatPercent(share));
  if (run.facts.FindOn("persistent_workers") != nullptr)
    return {
        .advice = {cost + "The workers already persist, so make epochs longer, as by repeating the data set in one."}};
  return {SwitchOn({tunable::kPersistentWorkers}),
          share * GainOf(run, wait),
          {cost + "Set persistent_workers=True, so that the workers do not start anew."}};
}

// Workers that never rest make a batch in each step between them. With none, the wait is the whole of the work.
double EnoughWorkers(const RunAnalysis& run, const DataWait& wait, double workers) {
  const double batch_seconds = workers > 0 ? workers * wait.step_seconds : wait.seconds;
  double enough = std::min(kMostWorkers, kHeadroom * batch_seconds / std::max(wait.step_seconds - wait.seconds, 1e-6));
  // The load on the CPUs grows with the workers, until none is idle.
  const auto rank = std::ranges::find(run.cpu_use, wait.rank, &CpuUse::rank);
  if (rank != run.cpu_use.end() && wait.idle_cpus && rank->cpus > *wait.idle_cpus)
    enough = std::min(enough, std::max(1.0, workers) * rank->cpus / (rank->cpus - *wait.idle_cpus));
  return std::max({std::ceil(enough), workers + 1, 2.0});
}

Remedy AddWorkers(const RunAnalysis& run, const DataWait& wait, double workers) {
  const double enough = EnoughWorkers(run, wait, workers);
  const double share = workers > 0 ? 1 - wait.first_batch_seconds / wait.seconds : 1;
  Remedy remedy{Set(tunable::kWorkers, enough),
                std::min(share * GainOf(run, wait), 1 - std::max(1.0, workers) / enough)};
  if (wait.idle_cpus) {
    remedy.advice = {fmt::format(
        "On average {:.1f} of the rank's CPUs are idle, so set num_workers={:.0f}. If that gains little, the "
        "disk is the limit: copy the data to a local SSD.",
        *wait.idle_cpus, enough)};
  }
  return remedy;
}

Remedy BestRemedy(const RunAnalysis& run, const DataWait& wait) {
  const std::optional<double> workers = run.facts.Value(Measure::kWorkers);
  if (workers > 0 && wait.first_batch_seconds >= kMostlyShare * wait.seconds) return KeepWorkers(run, wait);
  if (!workers || !wait.idle_cpus) {
    return {
        .advice = {"If CPUs are idle, raise num_workers and set persistent_workers=True. If they are busy, decode or "
                   "resize the data ahead of time. If the disk is busy, copy the data to a local SSD. This shows "
                   "which:",
                   {"vmstat 2 5"}}};
  }
  if (*wait.idle_cpus >= kFewestIdleCpus) return AddWorkers(run, wait, *workers);
  return {
      .advice = {"The rank's CPUs are all busy, so more workers cannot help. Decode or resize the data ahead of time, "
                 "augment on the GPU, or give the job more CPUs."}};
}

}  // namespace

Remedy RemedyForWait(const RunAnalysis& run, const DataWait& wait) {
  Remedy remedy = BestRemedy(run, wait);
  if (!HasIterableDataset(run)) return remedy;
  if (remedy.change.contains(tunable::kWorkers.name))
    remedy.advice.text +=
        " The data set is an IterableDataset, so it must split its samples among the workers, and their order changes.";
  remedy.change.clear();
  return remedy;
}

void AddLoaderRemedies(const RunAnalysis& run, std::vector<Remedy>& out) {
  const std::optional<double> workers = run.facts.Value(Measure::kWorkers);
  if (!workers) return;
  // A recording does not time the copies to the GPU.
  if (run.UsesGpus() && run.facts.FindOn("pin_memory") == nullptr) out.push_back({SwitchOn({tunable::kPinMemory})});
  const auto wait = std::ranges::max_element(run.data_waits, {}, &DataWait::share);
  if (wait == run.data_waits.end() || !(wait->seconds > 0) || HasIterableDataset(run)) return;
  // Busy CPUs may be another job's, and a trial costs little.
  const Remedy more = AddWorkers(run, *wait, *workers);
  if (*workers < kMostWorkers && (!(wait->idle_cpus < kFewestIdleCpus) || *workers == 0)) out.push_back(more);
  if (*workers == 0) return;
  out.push_back(KeepWorkers(run, *wait));
  out.push_back({Set(tunable::kPrefetch, kDeeperPrefetch), *more.gain / 4});  // It only evens out slow batches.
}

}  // namespace paceline
