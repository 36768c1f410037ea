#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "generation-bound",
    .kind = FindingKind::kSlows,
    .title = "Generating rollouts takes most of the step",
    .detects = "In reinforcement learning, the trainer's timers give more than half of the step to generation.",
    .why =
        "A model generates one token at a time, and a batch is done only when its longest response is. Meanwhile "
        "nothing trains, so a faster link or optimizer gains little.",
    .fix =
        "Give the inference engine more memory and less tensor parallelism, limit the length of responses, or generate "
        "the next batch while this one trains.",
    .not_when = "The updates and log-probabilities take as long as the rollouts.",
};

constexpr double kMostOfStep = 0.5;

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const std::optional<double> generation = run.seconds[Phase::kGeneration];
  const std::optional<double> step = run.seconds[Phase::kStep];
  if (!generation || !(step >= generation) || *generation <= kMostOfStep * *step) return;
  const double share = *generation / *step;
  out.Add(&run, !run.IsDisputed(), "The job spends most of its time generating rollouts.")
      .Because(fmt::format("Generation takes {} of each {} step, or {}. All else takes {}.", FormatSeconds(*generation),
                           FormatSeconds(*step), FormatPercent(share), FormatSeconds(*step - *generation)))
      .Costs(share)
      .Cite(run.timing_source)
      .Fix(
          "If memory allows, give the inference engine more of it, its CUDA graphs, and a whole model on each GPU. If "
          "a few responses are far longer than the rest, lower data.max_response_length, which changes what is "
          "learnt. In verl:",
          {"actor_rollout_ref.rollout.gpu_memory_utilization=0.7", "actor_rollout_ref.rollout.enforce_eager=False",
           "actor_rollout_ref.rollout.tensor_model_parallel_size=1"});
}

}  // namespace

Check GenerationBoundCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
