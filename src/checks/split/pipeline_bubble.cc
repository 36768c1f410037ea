#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "pipeline-bubble",
    .kind = FindingKind::kSlows,
    .title = "The pipeline's stages wait for each other",
    .detects =
        "In a recording of every rank, the stages wait for each other for a quarter of the step, and the number of "
        "micro-batches or one heavy stage explains that wait.",
    .why =
        "With p stages and m micro-batches, each stage idles for (p-1)/(m+p-1) of the step while the pipeline fills "
        "and "
        "drains. In between, all stages go at the pace of the heaviest.",
    .fix = "Split the batch into more micro-batches, or move layers off the heaviest stage.",
    .not_when = "The stages wait for a slow link between them, which is slow-network.",
};

constexpr double kLargeShare = 0.25;
constexpr double kAdvisedBatchesPerGap = 8;  // They leave a bubble of a ninth.

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (!run.pipeline || !run.seconds[Phase::kStep]) return;
  const Pipeline& pipeline = *run.pipeline;
  const double step = *run.seconds[Phase::kStep];
  const double idle = std::min(pipeline.waiting_seconds, pipeline.bubble_seconds + pipeline.uneven_seconds);
  if (idle < kLargeShare * step) return;
  const auto stages = static_cast<double>(pipeline.stages.size());
  const double mean = pipeline.MeanBusySeconds();
  const std::string waits = fmt::format("The mean stage waits for the others for {} of the {} step.",
                                        FormatSeconds(pipeline.waiting_seconds), FormatSeconds(step));
  const auto expect = [&](double won) {
    const double expected = step - std::clamp(won, 0.0, idle);
    return fmt::format("Expect a step of about {}, which is {:.1f}x faster", FormatSeconds(expected), step / expected);
  };
  if (pipeline.uneven_seconds > pipeline.bubble_seconds) {
    const Pipeline::Stage& heavy = pipeline.stages[pipeline.heaviest];
    const double others = (stages * mean - heavy.busy_seconds) / (stages - 1);
    out.Add(&run, true,
            fmt::format("The pipeline's other stages wait for stage {}, which has the most work.", pipeline.heaviest))
        .Because(fmt::format("Stage {}, on {}, works for {} a step, against {} for the others. {}", pipeline.heaviest,
                             DescribeRanks(heavy.ranks), FormatSeconds(heavy.busy_seconds), FormatSeconds(others),
                             waits))
        .Blame(heavy.ranks)
        .Costs(std::min(idle, pipeline.uneven_seconds) / step)
        .Cite(pipeline.evidence)
        .Fix(fmt::format("Move {} of that stage's work to the other stages. {}.",
                         FormatPercent(1 - mean / heavy.busy_seconds), expect(pipeline.uneven_seconds)));
    return;
  }
  const double advised = std::max(kAdvisedBatchesPerGap * (stages - 1), 2 * std::round(pipeline.micro_batches));
  const double heaviest = pipeline.stages[pipeline.heaviest].busy_seconds;
  const double later_idle = (stages - 1) * mean / advised + (heaviest - mean) * (1 - 1 / advised);
  out.Add(&run, true, "The pipeline has too few micro-batches to keep its stages busy.")
      .Because(fmt::format("With {:.0f} stages and {:.0f} {} a step, filling and draining the pipeline takes {}. {}",
                           stages, pipeline.micro_batches, pipeline.micro_batches < 2 ? "micro-batch" : "micro-batches",
                           FormatSeconds(pipeline.bubble_seconds), waits))
      .Costs(std::min(idle, pipeline.bubble_seconds) / step)
      .Cite(pipeline.evidence)
      .Fix(
          fmt::format("Split the same batch into {:.0f} micro-batches. {}, if the smaller ones compute as efficiently.",
                      advised, expect(idle - later_idle)));
}

}  // namespace

Check PipelineBubbleCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
