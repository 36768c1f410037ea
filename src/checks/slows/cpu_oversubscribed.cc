#include <algorithm>

#include "checks/registry.h"
#include "checks/remedies/remedies.h"
#include "model/probe.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "cpu-oversubscribed",
    .kind = FindingKind::kSlows,
    .title = "The ranks fight over the CPUs",
    .detects = "Ranks x (threads + loader workers) is far above the usable CPUs, and the load or the timing matches.",
    .why =
        "Each process sizes its thread pool for the whole machine. Threads that spin and preempt each other starve the "
        "one that feeds the GPU.",
    .fix = "Set OMP_NUM_THREADS and the workers so that all ranks together fit the CPUs.",
    .not_when = "The counts are high but the load and the speed are normal.",
};

constexpr double kOversubscribedFactor = 2;
constexpr double kOverloadedFactor = 1.5;
constexpr double kLongQueueThreads = 0.7;  // The backend's own threads queue now and then, but far less.

// Where each rank's own CPUs are known, and how long its threads queued for them.
void CheckQueues(const RunAnalysis& run, Findings& out) {
  for (const CpuUse& rank : run.cpu_use) {
    const double wanted = rank.sharers * (rank.threads + rank.workers);
    // With one thread and one worker, there is nothing to take away.
    if (wanted < kOversubscribedFactor * rank.cpus || (rank.threads <= 1 && rank.workers <= 1) ||
        rank.threads_waiting < kLongQueueThreads)
      continue;
    out.Add(&run, true, "The job runs far more threads than the host has CPUs.")
        .Because(fmt::format(
            "On {}, {} with {} and {} each share {}. On average, {:.1f} threads of rank {} wait for a CPU.", rank.host,
            Plural(rank.sharers, "rank"), Plural(rank.threads, "thread"), Plural(rank.workers, "loader worker"),
            Plural(rank.cpus, "CPU"), rank.threads_waiting, rank.rank))
        .Cite(run.facts.Find(Measure::kThreads))
        .Cite(run.facts.Find("usable CPUs"))
        .Cite(rank.source)
        .Fix(RemedyForQueue(rank).advice);
    return;
  }
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (!run.cpu_use.empty()) return CheckQueues(run, out);
  const auto* cpus = study.machine.Find(Measure::kCpus);
  const auto* load = study.machine.Find(Measure::kLoadAverage);
  const auto* threads = run.facts.Find(Measure::kThreads);
  const auto* workers = run.facts.Find(Measure::kWorkers);
  const double each = run.facts.Value(Measure::kThreads).value_or(1) + run.facts.Value(Measure::kWorkers).value_or(0);
  const int ranks = std::max(1, run.world_size.value_or(1) / run.hosts.value_or(1));
  const auto control = ControlledLoss(study, run, [&](const RunAnalysis& other) {
    return other.facts.Value(Measure::kThreads).value_or(run.facts.Value(Measure::kThreads).value_or(1)) +
               other.facts.Value(Measure::kWorkers).value_or(0) <=
           each / 2;
  });
  const bool fewer_is_faster = control && control->lost_share > 2 * kSmallestRealSlowdown;
  const double count = cpus == nullptr ? 0 : std::max(1.0, cpus->value.value);
  const bool too_many =
      cpus != nullptr && ranks * each >= kOversubscribedFactor * count && (ranks > 1 || workers != nullptr);
  const bool overloaded = cpus != nullptr && load != nullptr && load->value.value > kOverloadedFactor * count;
  const std::optional<Contrast> loss = fewer_is_faster ? control : run.scaling_loss;
  const bool is_slow = fewer_is_faster || (loss && 1 - loss->lost_share < kPoorEfficiency);
  // Counts alone prove nothing, and a normal load refutes them.
  const bool by_counts = too_many && (overloaded || (is_slow && load == nullptr));
  const bool by_load = overloaded && threads == nullptr && (is_slow || study.runs.size() == 1);
  if (!by_counts && !by_load && !(fewer_is_faster && threads != nullptr)) {
    if (const auto* banner = run.facts.Find(EventKind::kLauncherBanner)) {
      out.AddHarmless(&run, "The launcher gives each process one OpenMP thread, which suits a GPU job.").Cite(banner);
    }
    return;
  }
  std::string summary;
  if (too_many)
    summary = fmt::format("{} with {:.0f} {} each make {:.0f}, on {}. ", Plural(ranks, "rank"), each,
                          workers == nullptr ? "threads" : "threads and workers", ranks * each, Plural(count, "CPU"));
  if (overloaded)
    summary +=
        fmt::format("The load average is {:.0f}{}. ", load->value.value, too_many ? "" : " on " + Plural(count, "CPU"));
  if (fewer_is_faster)
    summary += fmt::format("With fewer, the job takes {} instead of {}. ", DescribePace(*control->reference),
                           DescribePace(run));
  summary.pop_back();
  out.Add(&run, by_counts || fewer_is_faster, "The job runs far more threads than the host has CPUs.")
      .Because(summary)
      .Costs(is_slow ? std::optional(loss->lost_share) : std::nullopt)
      .Cite(threads)
      .Cite(workers)
      .Cite(cpus)
      .Cite(load)
      .Cite(run.timing_source)
      .Fix(cpus == nullptr ? "Give each rank fewer threads:"
                           : fmt::format("Keep each rank's threads and loader workers within {:.0f} in all:",
                                         std::max(1.0, std::floor(count / ranks))),
           {"export OMP_NUM_THREADS=1"});
}

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  for (const ProbedHost& host : probe.hosts) {
    const double threads = std::max(1.0, ParseNumber(host.network.Variable("OMP_NUM_THREADS")).value_or(1));
    if (host.cpus == 0 || host.ranks * threads < kOversubscribedFactor * host.cpus) continue;
    out.Add(nullptr, false, fmt::format("{} has too few CPUs for its ranks.", host.name))
        .Because(fmt::format(
            "{} with {} each would share the {} that its affinity and cgroup allow, before any loader worker.",
            Plural(host.ranks, "rank"), Plural(threads, "thread"), Plural(host.cpus, "CPU")))
        .Cite(host.machine_source)
        .Fix(
            fmt::format("Ask for more, with srun's --cpus-per-task, mpirun's --bind-to none or docker's --cpus; or {}.",
                        threads > 1 ? "lower OMP_NUM_THREADS" : "start fewer ranks"));
  }
}

}  // namespace

Check CpuOversubscribedCheck() {
  return {.explanation = kExplanation,
          .explains = {"poor-overlap", "input-bound", "gpu-starved", "slow-rank", "slow-gpu-link"},
          .check_run = CheckRun,
          .check_probe = CheckProbe};
}

}  // namespace paceline
