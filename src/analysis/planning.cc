#include "analysis/planning.h"

#include <algorithm>

#include "analysis/describe.h"
#include "analysis/fitted_replay.h"
#include "analysis/interface_plan.h"
#include "analysis/nccl_algorithm.h"
#include "analysis/network.h"
#include "base/error.h"
#include "base/text.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

Forecast ForecastForSplit(const RunAnalysis& run, const Plan& plan) {
  const auto withhold = [&](const std::string& why) {
    return Withhold(plan, "The job uses " + run.parallelism.name + ", " + why);
  };
  if (Contains(run.parallelism.name, "pipeline")) return withhold("which predictions do not cover.");
  if (!run.split_traffic || run.split_traffic->groups.empty())
    return withhold("and nothing shows what its collectives send. A recording of every rank counts that.");
  const CollectiveTransfer* transfer =
      run.communication && run.communication->transfer ? &*run.communication->transfer : nullptr;
  if (run.SpansHosts() && transfer == nullptr)
    return withhold("and its steps include an unknown wait for the network. Give a run on one host, or a profile.");
  const double step = *run.seconds[Phase::kStep];
  return MakeForecast(KnownSplitRun{.name = run.parallelism.name,
                                    .groups = run.split_traffic->groups,
                                    .step_seconds = step,
                                    .transfer_seconds = transfer == nullptr ? 0 : transfer->lost_share * step,
                                    .ranks = *run.world_size,
                                    .hosts = run.hosts.value_or(1),
                                    .may_overlap = !run.facts.Has(EventKind::kUsesCpu),
                                    .model = run.split_traffic->model},
                      plan);
}

}  // namespace

const RunAnalysis* RunToPlanFrom(const Study& study) {
  const RunAnalysis* chosen = nullptr;
  const auto order = [](const RunAnalysis& run) {
    const bool is_recorded = !RecordingsOf(run).empty();
    return std::pair(is_recorded, is_recorded ? static_cast<int>(run.order) : -run.world_size.value_or(1));
  };
  for (const RunAnalysis& run : study.runs) {
    if (run.seconds[Phase::kStep] && (chosen == nullptr || order(run) > order(*chosen))) chosen = &run;
  }
  return chosen;
}

Forecast ForecastFor(const RunAnalysis& run, const Plan& plan) {
  if (run.parallelism.SplitsModel()) return ForecastForSplit(run, plan);
  KnownRun known{.ranks = run.world_size.value_or(1),
                 .hosts = run.hosts.value_or(1),
                 .bucket_bytes = BucketBytesOf(run),
                 .uses_tree = IsToldToUseTree(run)};
  if (const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run); !recordings.empty()) {
    const Recording& first = recordings[0]->value;
    known.workload = WorkloadOf(run);
    known.value_bytes = first.value_bytes;
    known.wire_share = WireShare(first.method, ShapeOf(run));
    if (!known.workload.includes_exchange &&
        first.total.bytes > first.total.count * known.workload.GradientBytes() / 2) {
      return Withhold(plan, "The script exchanges its gradients by hand, and the model is of DDP.");
    }
    if (!known.workload.includes_exchange && first.group_size > 1)
      return Withhold(plan, "The ranks form a group but do not use DDP, which is all that predictions cover.");
    if (!known.workload.includes_exchange) known.ranks = known.hosts = 1;
    if (std::ssize(recordings) < known.ranks)
      return Withhold(plan, "Some ranks' recordings are missing, so their waits cannot be told from the link's.");
    return MakeForecast(known, plan);
  }
  if (!run.traffic) throw Error("nothing gives the size of the model. Give --params 22M.");
  // A trace shows how much of its step is the exchange.
  const bool is_traced = !run.Traces().empty();
  const double exposed_share = is_traced ? run.communication->exposed_seconds / run.communication->step_seconds : 0;
  if (run.SpansHosts() && !is_traced)
    return Withhold(
        plan, "The log's steps include an unknown wait for the network. Give a step of one host, or a recording.");
  const auto assume = [&](GradientTiming timing) {
    Workload workload =
        AssumeWorkload(run.traffic->gradient_bytes, (1 - exposed_share) * *run.seconds[Phase::kStep], timing);
    workload.cycles[0].measured_seconds = *run.seconds[Phase::kStep];
    return workload;
  };
  known.workload = assume(GradientTiming::kEven);
  known.extremes = {assume(GradientTiming::kEarly), assume(GradientTiming::kLate)};
  return MakeForecast(known, plan);
}

std::optional<Forecast> ForecastOnProbedHosts(const Study& study, const Probe& probe) {
  const RunAnalysis* run = RunToPlanFrom(study);
  if (run == nullptr || std::ranges::any_of(study.runs, &RunAnalysis::SpansHosts) || probe.links.empty())
    return std::nullopt;
  const std::optional<LinkRate> rate = RateBetweenHosts(study, *run);
  if (!rate || (RecordingsOf(*run).empty() && !run->traffic)) return std::nullopt;
  const bool is_gloo = probe.backend == "gloo" || (probe.backend.empty() && run->facts.Has(EventKind::kUsesCpu));
  return ForecastFor(*run, {.hosts = static_cast<int>(probe.hosts.size()),
                            .ranks_per_host = std::max(probe.hosts[0].ranks, run->world_size.value_or(1)),
                            .bits_per_second = rate->bits_per_second / EthernetGoodput(1),
                            .backend = is_gloo ? "gloo" : "nccl"});
}

}  // namespace paceline
