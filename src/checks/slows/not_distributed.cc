#include <algorithm>

#include "base/statistics.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "not-distributed",
    .kind = FindingKind::kSlows,
    .title = "The processes do not train together",
    .detects =
        "A launcher starts several processes, but the trainer reports a world of one, or the steps per epoch and the "
        "step time both equal one GPU's.",
    .why =
        "A launcher only starts copies of the script. Unless each joins a group and wraps its model in DDP, each "
        "trains alone on all the data.",
    .fix =
        "Call init_process_group, wrap the model in DistributedDataParallel and use a DistributedSampler, or pass the "
        "trainer's own switch.",
    .not_when = "A group of the right size is reported up.",
};

constexpr double kSameTimeTolerance = 0.05;
constexpr std::string_view kHeadline = "The processes never train together: each does the whole job alone.";

FindingBuilder Add(const RunAnalysis& run, bool decides, int processes, Findings& out) {
  return out.Add(&run, decides, std::string(kHeadline))
      .Costs(1 - 1.0 / processes)
      .Fix(
          "Pass the trainer's own switch (SpeechBrain before 0.5.16: --distributed_launch; OpenMMLab: --launcher "
          "pytorch), or call "
          "init_process_group and wrap the model in DDP. In the loop, this must print the number of processes:",
          {"print(torch.distributed.get_world_size())"});
}

void CheckConduct(const RunAnalysis& run, const Cooperation& seen, Findings& out) {
  if (seen.processes < 2 || !seen.trains_alone) return;
  // A group may be used in ways that are not seen, or to average the models only now and then.
  Add(run, !seen.has_group && seen.is_one_job, seen.processes, out)
      .Because(seen.has_group ? fmt::format("The {} processes form a group, but no model is wrapped in DDP and no "
                                            "gradients are seen to cross it.",
                                            seen.processes)
                              : fmt::format("The launcher starts {} processes, but they train without joining a group.",
                                            seen.processes))
      .Cite(run.facts.Find(Measure::kWorldSize, Basis::kConfigured))
      .Cite(seen.source);
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (run.parallelism.SplitsModel()) return;
  if (run.cooperation) return CheckConduct(run, *run.cooperation, out);
  const auto* off = run.facts.Find(EventKind::kDistributedOff);
  const bool several = run.launched_size > 1 || run.facts.Has(EventKind::kLauncherBanner);
  // A script that starts its own ranks may have been asked for GPUs that it does not count as ranks.
  if (!several || (run.launch() != nullptr && run.launch()->value.launcher == "python") ||
      (off == nullptr && run.announced_size != 1))
    return;
  if (run.announced_size > 1) return;
  const std::vector<Fact<Member>>& members = run.facts.Of<Member>();
  Add(run, true, run.launched_size.value_or(2), out)
      .Because(fmt::format("The launcher starts {} processes, but the trainer reports a world of one.",
                           run.launched_size ? std::to_string(*run.launched_size) : "several"))
      .Cite(run.launch())
      .Cite(off)
      .Cite(run.facts.Find(Measure::kWorldSize, Basis::kMeasured))
      .Cite(members.empty() ? nullptr : members.data());
}

bool MatchesOneGpu(const RunAnalysis& run, const RunAnalysis& single) {
  if (!(run.world_size > 1) || run.HasGroup() || run.parallelism.SplitsModel() || !run.epoch_seconds ||
      run.facts.Has(EventKind::kFixedIterations))
    return false;
  return Near(*run.epoch_seconds, *single.epoch_seconds, kSameTimeTolerance) &&
         (!run.steps_per_epoch || !single.steps_per_epoch || run.steps_per_epoch == single.steps_per_epoch);
}

void CheckStudy(const Study& study, Findings& out) {
  for (const RunAnalysis& single : study.runs) {
    if (single.world_size != 1 || !single.epoch_seconds) continue;
    std::vector<const RunAnalysis*> matches;
    for (const RunAnalysis& run : study.PeersOf(single)) {
      if (MatchesOneGpu(run, single)) matches.push_back(&run);
    }
    const auto counted = std::ranges::find_if(
        matches, [&](const RunAnalysis* run) { return run->steps_per_epoch && single.steps_per_epoch; });
    const bool same_steps = counted != matches.end();
    // One equal time may be chance. Equal times at two sizes hardly are.
    if (!same_steps &&
        std::ranges::all_of(matches, [&](const RunAnalysis* run) { return run->world_size == matches[0]->world_size; }))
      continue;
    const RunAnalysis& run = same_steps ? **counted : *matches[0];
    FindingBuilder finding = Add(run, same_steps, *run.world_size, out);
    finding
        .Because(same_steps
                     ? fmt::format("{} take the same {:.0f} steps as one, at {} against {}. The data is not split, and "
                                   "no time goes to exchanging gradients.",
                                   DescribeSize(run), *run.steps_per_epoch, DescribePace(run), DescribePace(single))
                     : fmt::format("{} runs of different sizes all take the one-GPU time, {}. A slow link would not "
                                   "give that time so exactly.",
                                   matches.size(), FormatSeconds(*single.epoch_seconds)))
        .Cite(single.timing_source)
        .Cite(run.timing_source)
        .Cite(same_steps ? run.launch() : nullptr);
    for (const RunAnalysis* match : matches) finding.AlsoIn(*match).Cite(match->timing_source);
    return;
  }
}

}  // namespace

Check NotDistributedCheck() {
  return {.explanation = kExplanation,
          .explains = {"slow-network", "sharded-across-hosts", "gloo-on-gpus", "no-distributed-sampler",
                       "socket-fallback", "slow-gpu-link"},
          .check_run = CheckRun,
          .check_study = CheckStudy};
}

}  // namespace paceline
