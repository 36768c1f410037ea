
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "slow-rank",
    .kind = FindingKind::kSlows,
    .title = "One rank is slower than the rest",
    .detects =
        "One rank's own work takes longer, step after step, or its collectives are short while those of the others are "
        "long.",
    .why =
        "Every step ends with a collective, so all ranks go at the pace of the slowest. The straggler is the one "
        "that does not wait.",
    .fix = "Swap its GPU or its data with another rank's, and see which the delay follows.",
    .not_when = "Ranks differ by jitter only, or its loader is the reason, which is input-bound with that rank.",
};

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (!run.stragglers || run.stragglers->waits_for_data) return;  // input-bound reports those.
  const Stragglers& late = *run.stragglers;
  std::string summary = fmt::format("Rank {}{} spends {} {}, against {} on the other ranks.", late.slowest,
                                    late.host.empty() ? "" : ", on " + late.host + ",", FormatSeconds(late.own_seconds),
                                    late.activity, FormatSeconds(late.usual_seconds));
  if (late.own_seconds < late.usual_seconds) summary += " The rank that does not wait is the straggler.";
  if (late.largest_work) {
    summary += fmt::format(" The largest difference is {}, with {}.", Describe(*late.largest_work),
                           FormatSeconds(late.largest_work->Growth()));
  }
  FindingBuilder finding = out.Add(&run, true, fmt::format("Every step waits for {}.", DescribeRanks(late.ranks)));
  finding.Blame(late.ranks);
  finding.Because(summary)
      .Costs(late.lost_share)
      .Cite(late.evidence)
      .Fix(
          "If the delay follows the device when ranks are reordered, look at its clocks and at who else uses it. If it "
          "stays with the rank, look at its data and at code that only it runs.",
          {"nvidia-smi -q -d PERFORMANCE,CLOCK,PIDS"});
}

}  // namespace

Check SlowRankCheck() {
  return {.explanation = kExplanation,
          .explains = {"slow-network", "sharded-across-hosts", "slow-gpu-link", "poor-overlap"},
          .check_run = CheckRun};
}

}  // namespace paceline
