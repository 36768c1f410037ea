#include "checks/over_time/recurrence.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "checkpoint-stall",
    .kind = FindingKind::kSlows,
    .title = "Saving takes much of the run",
    .detects =
        "Steps that write a checkpoint lose 8% of the run or more. A recording sees torch.save, safetensors and "
        "distributed checkpoints. A log must say that it saves, and show the time.",
    .why = "Training stands still while the files are written, and all ranks wait for the one that writes them.",
    .fix = "Save less often, to a local disk, or in the background.",
    .not_when = "There is only one checkpoint, or the run is of a few steps.",
};

constexpr double kLargeShare = 0.08;

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const Recurrence* saves = FindRegular(run, EpisodeKind::kCheckpoint, kLargeShare);
  if (saves == nullptr) return;
  // Many scripts save after an evaluation that their log does not mention.
  AddRecurrence(run, *saves, run.episodes->is_recorded, run.episodes->is_recorded ? "to save" : "where it saves", out)
      .Fix(
          "Save less often, or write to a local disk and copy the files afterwards. "
          "torch.distributed.checkpoint.async_save writes while training goes on.");
}

}  // namespace

Check CheckpointStallCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
