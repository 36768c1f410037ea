#include "base/statistics.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "no-distributed-sampler",
    .kind = FindingKind::kSlows,
    .title = "Every rank goes through all the data",
    .detects = "The group is up, but the steps per epoch do not fall as ranks are added.",
    .why =
        "DDP averages gradients and leaves the data alone. Without a sampler that splits it, an epoch takes as long as "
        "on one GPU, and the ranks may even see the same batches.",
    .fix =
        "Give the DataLoader a DistributedSampler and call set_epoch each epoch. With accelerate, pass the loader "
        "through prepare().",
    .not_when =
        "The schedule fixes the number of iterations, the trainer divides one global batch among the ranks, or the job "
        "shards or splits its model.",
};

constexpr double kSameStepsTolerance = 0.02;
constexpr double kSamePassesTolerance = 0.1;

FindingBuilder Add(const RunAnalysis& run, bool decides, Findings& out) {
  const std::string headline = "Added GPUs do not shorten the epoch: every rank goes through all the data.";
  if (!run.parallelism.IsDataParallel()) {
    Advice advice{
        "The input does not say how the job is split. Under DDP the loader needs a DistributedSampler, but that "
        "would corrupt a tensor- or pipeline-parallel job, whose ranks must take the same batch."};
    if (run.facts.Of<Recording>().empty())
      advice = {advice.text + " A recording tells which this is:", {RecordCommand(run)}};
    return out.Add(&run, false, headline).Fix(advice);
  }
  return out.Add(&run, decides, headline)
      .Fix(
          "Split the data, and call sampler.set_epoch(epoch) each epoch. With accelerate, use loader = "
          "accelerator.prepare(loader).",
          {"loader = DataLoader(data, batch_size, sampler=DistributedSampler(data))"});
}

bool HasSameGlobalBatch(const RunAnalysis& a, const RunAnalysis& b) {
  if (a.global_batch && b.global_batch) return a.global_batch == b.global_batch;
  const std::optional<double> batch_a = a.facts.Value(Measure::kBatch);
  const std::optional<double> batch_b = b.facts.Value(Measure::kBatch);
  return b.facts.Has(EventKind::kBatchIsGlobal) || (batch_a && batch_b && batch_a != batch_b);
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (!(run.world_size > 1) || !run.steps_per_epoch || run.facts.Has(EventKind::kFixedIterations)) return;
  // Tensor- and pipeline-parallel ranks rightly take the same batch, and a sampler would silently corrupt their job.
  if (run.parallelism.SplitsModel()) return;
  // Ranks that hold different data have split it by hand, and ranks without DDP may split the model by hand.
  if (run.cooperation && (!run.cooperation->uses_ddp || run.cooperation->holds_same_data == false)) return;
  const int ranks = *run.world_size;
  const std::optional<double> passes = PassesPerEpoch(run);
  // A trainer that counts its batch as global would give the same figure.
  const bool batch_is_sure = run.global_batch.has_value();
  if (passes && batch_is_sure && Near(*passes, ranks, kSamePassesTolerance) && run.HasGroup()) {
    Add(run, true, out)
        .Because(
            fmt::format("{:.0f} examples in batches of {:.0f} should take {:.0f} steps, but an epoch takes {:.0f}.",
                        *run.facts.Value(Measure::kExamples), *run.global_batch,
                        std::ceil(*run.steps_per_epoch / *passes), *run.steps_per_epoch))
        .Costs(1 - 1.0 / ranks)
        .Cite(run.facts.Find(Measure::kExamples))
        .Cite(run.facts.Find(Measure::kGlobalBatch))
        .Cite(run.facts.Find(Measure::kTotalSteps))
        .Cite(run.facts.Find("sampler"))
        .Cite(run.timing_source);
    return;
  }
  for (const RunAnalysis& smaller : study.PeersOf(run)) {
    if (!smaller.world_size || smaller.world_size >= ranks || !smaller.steps_per_epoch ||
        HasSameGlobalBatch(smaller, run))
      continue;
    if (!Near(*smaller.steps_per_epoch, *run.steps_per_epoch, kSameStepsTolerance)) continue;
    // Steps that got faster hold smaller batches: the trainer has split them.
    const std::optional<double> before = smaller.seconds[Phase::kStep];
    const std::optional<double> after = run.seconds[Phase::kStep];
    if (before && after && *after < (1 - kSmallestRealSlowdown) * *before) continue;
    const bool communicates = run.HasGroup() || (before && after > *before * (1 + kSmallestRealSlowdown));
    if (!communicates) continue;
    Add(run, run.HasGroup(), out)
        .Because(fmt::format("An epoch has {:.0f} steps on {} and {:.0f} on {}; it should have {:.0f}.",
                             *smaller.steps_per_epoch, DescribeSize(smaller), *run.steps_per_epoch, DescribeSize(run),
                             *smaller.steps_per_epoch * *smaller.world_size / ranks))
        .Costs(1 - 1.0 * *smaller.world_size / ranks)
        .Cite(smaller.timing_source)
        .Cite(run.timing_source)
        .Cite(run.facts.Find(EventKind::kGroupUp));
    return;
  }
}

}  // namespace

Check NoDistributedSamplerCheck() {
  return {.explanation = kExplanation, .explains = {"not-distributed"}, .check_run = CheckRun};
}

}  // namespace paceline
