#include "diagnosis/given_facts.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/network.h"
#include "base/text.h"
#include "model/layout_facts.h"

namespace paceline {
namespace {

// Why a flag is of no use for a run: what it lacks, or else a sentence. Empty if it was used.
struct Obstacle {
  std::vector<std::string> needs;
  std::string reason;

  bool empty() const { return needs.empty() && reason.empty(); }
  Obstacle& Need(bool is_known, std::string what) {
    if (!is_known) needs.push_back(std::move(what));
    return *this;
  }
};

constexpr const char* kStep = "the time of a step (--step)";
constexpr const char* kRanks = "the number of ranks (--gpus)";

// The bytes over the rate, against the step.
Obstacle ForArithmetic(const Study& study, const RunAnalysis& run, bool is_link) {
  const bool is_sharded = run.parallelism.strategy == Strategy::kSharded;
  if (run.parallelism.SplitsModel() && !(run.split_traffic ? is_link || !run.split_traffic->is_counted : is_sharded))
    return {.reason =
                fmt::format("The job uses {}, whose bytes do not follow from the model's size.", run.parallelism.name)};
  if (is_link && run.communication && run.communication->transfer)
    return {.reason = "The collectives were timed, which says more than the link's rate."};
  if (!run.SpansHosts() && !is_link &&
      (run.scaling_loss || study.machine.Of<SharedProbe>().size() + run.Traces().size() > 0))
    return {};
  if (!run.SpansHosts() && (run.hosts || is_link))
    return {.reason = run.hosts ? "The job runs on one host. `paceline predict` plans for more."
                                : "Nothing shows that the job spans hosts. If it does, say so with --hosts."};
  return Obstacle()
      .Need(run.SpansHosts(), "the number of hosts (--hosts)")
      .Need(RateBetweenHosts(study, run).has_value() || (run.communication && run.communication->transfer),
            "the link's rate (--link)")
      .Need(!is_sharded || run.split_traffic || run.parallelism.name == kFsdp || run.parallelism.zero_stage > 0,
            "the kind of sharding")
      .Need(!is_sharded || run.split_traffic || run.world_size, kRanks)
      .Need(run.traffic || run.split_traffic, "the trainable parameters (--params)")
      .Need(run.seconds[Phase::kStep].has_value(), kStep);
}

Obstacle ForMeasure(const Study& study, const RunAnalysis& run, Measure measure) {
  const auto has = [&](Measure other) { return run.facts.Find(other) != nullptr; };
  switch (measure) {
    case Measure::kParameters: return ForArithmetic(study, run, false);
    case Measure::kRankBatch:
      if (run.world_size && !run.global_batch && study.runs.size() == 1)
        return {.reason = "A step may hold one batch of each rank or several. Give --global-batch, that of one step."};
      return Obstacle().Need(run.world_size.has_value(), kRanks).Need(run.IsTimed(), kStep);
    case Measure::kGlobalBatch:
    case Measure::kAccumulation: return Obstacle().Need(run.IsTimed(), kStep);
    case Measure::kExamples:
      return Obstacle()
          .Need(run.steps_per_epoch.has_value(), "a log that shows the steps of an epoch")
          .Need(run.global_batch || has(Measure::kRankBatch) || has(Measure::kBatch), "the batch (--batch)")
          .Need(run.world_size.has_value(), kRanks);
    case Measure::kCpus:
      if (!run.cpu_use.empty()) return {.reason = "The recording has each rank's own CPUs."};
      return Obstacle().Need(
          has(Measure::kThreads) || has(Measure::kWorkers) || study.machine.Find(Measure::kLoadAverage) != nullptr,
          "the job's threads or loader workers, from its command, or the output of top");
    default: return {};
  }
}

}  // namespace

void NoteUnusedFlags(const Study& study, Report& report) {
  // A job that did not get going is not measured, whatever is known of it.
  if (!report.findings.empty() && report.findings[0].kind == FindingKind::kStops &&
      report.findings[0].confidence != Confidence::kHarmless)
    return;
  std::map<std::string, Obstacle> by_flag;
  // A flag is used if any run can use it. Else the run that comes nearest is the one to complete.
  const auto note = [&](const Source& flag, Obstacle obstacle) {
    const auto distance = [](const Obstacle& own) { return std::pair(!own.reason.empty(), own.needs.size()); };
    const auto [known, is_new] = by_flag.try_emplace(std::string(Before(flag.text, " ")), obstacle);
    if (!is_new && distance(obstacle) < distance(known->second)) known->second = std::move(obstacle);
  };
  for (const Fact<Link>& link : study.machine.Of<Link>()) {
    if (link.basis != Basis::kFlag) continue;
    if (study.runs.empty()) note(link.source, {.needs = {"a job's log, or --params and --step"}});
    for (const RunAnalysis& run : study.runs) note(link.source, ForArithmetic(study, run, true));
  }
  for (const RunAnalysis& run : study.runs) {
    for (const Fact<Quantity>& fact : run.facts.Of<Quantity>()) {
      if (fact.basis == Basis::kFlag) note(fact.source, ForMeasure(study, run, fact.value.measure));
    }
  }
  for (const auto& [flag, obstacle] : by_flag) {
    if (obstacle.empty() || (report.forecast && IsOneOf(flag, {"--link", "--params"}))) continue;
    report.next_steps.push_back(
        {fmt::format("{} was not used.", flag),
         {obstacle.needs.empty() ? obstacle.reason : fmt::format("It also needs {}.", Join(obstacle.needs, " and "))}});
  }
}

}  // namespace paceline
