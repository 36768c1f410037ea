#include "analysis/network.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "poor-scaling",
    .kind = FindingKind::kSymptom,
    .title = "More GPUs give far less than their share",
    .detects = "Throughput, not it/s or the ETA, is below 65% of linear, and the input does not show why.",
    .why =
        "Under data parallelism a step is one batch on every rank, so a lower it/s can still be a gain. Here it is "
        "not: the added GPUs mostly wait.",
    .fix = "Measure where a step's time goes on each rank.",
    .not_when = "The step rate fell but each step does more.",
};

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const std::optional<Contrast>& loss = run.scaling_loss;
  if (!loss) return;
  const RunAnalysis& reference = *loss->reference;
  const double efficiency = 1 - loss->lost_share;
  if (efficiency >= kPoorEfficiency) {
    if (reference.seconds[Phase::kStep] &&
        run.seconds[Phase::kStep] > *reference.seconds[Phase::kStep] * (1 + kSmallestRealSlowdown)) {
      out.AddHarmless(&run, fmt::format("Steps are slower on {}, but each does more: throughput is {:.2f}x.",
                                        DescribeSize(run), loss->speedup.ratio))
          .Cite(run.timing_source);
    }
    return;
  }
  out.Add(&run, false,
          fmt::format("{} give {:.2f}x the throughput of {}. The input does not show why.", DescribeSize(run),
                      loss->speedup.ratio, DescribeSize(reference)))
      .Because(fmt::format("{} is {} of linear scaling.", DescribePaces(run, *loss), FormatPercent(efficiency)))
      .Costs(loss->lost_share)
      .Cite(reference.timing_source)
      .Cite(run.timing_source)
      .Fix(AdviseToMeasure(run, "Record where each rank's step goes:"));
}

}  // namespace

Check PoorScalingCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
