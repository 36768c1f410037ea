#include "analysis/split/pipeline.h"

#include <algorithm>

#include "analysis/run_analysis.h"

namespace paceline {
namespace {

// The nearest lower rank that sends to it. An interleaved schedule also links the last stage to the first.
std::optional<int> RankBefore(const Recording& recording, int rank) {
  std::optional<int> before;
  for (size_t i = 0; i < recording.uses.size(); ++i) {
    const CollectiveUse& use = recording.uses[i];
    if (use.operation == "recv" && recording.total.uses[i].calls > 0 && use.group.first < rank)
      before = std::max(before.value_or(0), use.group.first);
  }
  return before;
}

double SecondsBetweenStages(const Recording& recording) {
  double seconds = 0;
  for (size_t i = 0; i < recording.uses.size(); ++i)
    seconds += recording.uses[i].IsPointToPoint() ? recording.total.uses[i].seconds : 0;
  return seconds;
}

}  // namespace

double Pipeline::MeanBusySeconds() const {
  double sum = 0;
  for (const Stage& stage : stages) sum += stage.busy_seconds;
  return sum / static_cast<double>(stages.size());
}

double Pipeline::TransferSeconds() const { return std::max(0.0, waiting_seconds - bubble_seconds - uneven_seconds); }

std::optional<Pipeline> PipelineOf(const RunAnalysis& run) {
  if (!run.TimesSplitWaits() || run.parallelism.layout->pipeline < 2) return std::nullopt;
  const std::vector<const Fact<Recording>*> ranks = RecordingsOf(run);
  Pipeline pipeline;
  pipeline.stages.resize(std::min<size_t>(run.parallelism.layout->pipeline, ranks.size()));
  std::vector<size_t> stage_of;
  std::vector<std::vector<double>> busy(pipeline.stages.size());
  double micro_batches = 0;
  for (const Fact<Recording>* rank : ranks) {
    const StepRecord& total = rank->value.total;
    const std::optional<int> before = RankBefore(rank->value, rank->scope.rank);
    const size_t stage = stage_of.emplace_back(before ? stage_of[*before] + 1 : 0);
    if (stage >= pipeline.stages.size()) return std::nullopt;
    const double waiting = SecondsBetweenStages(rank->value);
    pipeline.stages[stage].ranks.push_back(rank->scope.rank);
    busy[stage].push_back((total.OwnWork() - total.optimizer) / total.count);
    pipeline.waiting_seconds += waiting / total.count / static_cast<double>(ranks.size());
    micro_batches = std::max(micro_batches, total.backwards / total.count);
  }
  // A schedule that splits backward in two never calls it whole, and has next to no bubble.
  if (micro_batches < 1 || std::ranges::any_of(busy, &std::vector<double>::empty)) return std::nullopt;
  for (size_t stage = 0; stage < busy.size(); ++stage) {
    pipeline.stages[stage].busy_seconds = std::ranges::min(busy[stage]);  // A slower replica is a straggler.
    if (pipeline.stages[stage].busy_seconds > pipeline.stages[pipeline.heaviest].busy_seconds)
      pipeline.heaviest = stage;
  }
  // The first micro-batch passes every stage, and each later one adds the heaviest stage's time.
  const double mean = pipeline.MeanBusySeconds();
  pipeline.micro_batches = micro_batches;
  pipeline.bubble_seconds = static_cast<double>(pipeline.stages.size() - 1) * mean / micro_batches;
  pipeline.uneven_seconds = (pipeline.stages[pipeline.heaviest].busy_seconds - mean) * (1 - 1 / micro_batches);
  pipeline.evidence = {ranks[pipeline.stages[pipeline.heaviest].ranks[0]]->source,
                       ranks[pipeline.stages[pipeline.heaviest == 0 ? 1 : 0].ranks[0]]->source};
  return pipeline;
}

}  // namespace paceline
