#include "analysis/split/traffic.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "analysis/run_analysis.h"
#include "analysis/split/recorded_groups.h"
#include "base/text.h"
#include "base/units.h"
#include "model/layout_facts.h"
#include "simulator/exchange_cost.h"
#include "simulator/split_cost.h"

namespace paceline {
namespace {

// NCCL's lines give the bytes, so the layout need not be known. They do not say who is in a group.
std::optional<SplitTraffic> FromLoggedCalls(const RunAnalysis& run) {
  const RankSteps* steps = run.MainSteps();
  if (steps == nullptr || !steps->collectives_per_step || !run.SpansHosts() || !run.world_size) return std::nullopt;
  const CollectiveTally& calls = *steps->collectives_per_step;
  if (calls.sharded_bytes <= calls.reduced_bytes || calls.smallest_group <= *run.world_size / run.hosts.value_or(2))
    return std::nullopt;
  return SplitTraffic{.link_bytes = calls.sent_bytes,
                      .origin = "The logged all-gathers and reductions",
                      .source = run.first_collective_call};
}

void Place(const RunAnalysis& run, int ranks_per_host, SplitTraffic& traffic) {
  for (GroupTraffic& group : traffic.groups) {
    group.link_bytes = LinkBytes(group, ranks_per_host, UsesGloo(run));
    traffic.link_bytes += group.link_bytes;
  }
}

// Only kernels give the size of the whole buffer, and only a group of all ranks has known members.
std::optional<SplitTraffic> FromTrace(const RunAnalysis& run) {
  const std::vector<Fact<SharedTrace>>& traces = run.facts.Of<SharedTrace>();
  const std::optional<int> ranks_per_host = RanksPerHost(run);
  if (traces.empty() || !ranks_per_host || !traces[0].value->has_steps || traces[0].value->is_cut) return std::nullopt;
  const Trace& trace = *traces[0].value;
  const auto steps = static_cast<double>(trace.steps.size());
  std::map<std::string_view, GroupTraffic> groups;
  for (const Collective& call : trace.collectives) {
    if (call.group_size != run.world_size) return std::nullopt;
    GroupTraffic& group = groups[call.operation];
    group.bytes += call.bytes / steps;
    group.calls += 1 / steps;
  }
  SplitTraffic traffic{.origin = "The traced collectives", .source = SourceOfCollectives(traces[0])};
  for (auto& [operation, group] : groups) {
    group.operation = operation;
    group.purpose = PurposeInSharding(operation);
    group.group = {0, 1, *run.world_size};
    if (group.bytes > 0) traffic.groups.push_back(group);
  }
  Place(run, *ranks_per_host, traffic);
  return traffic.groups.empty() ? std::nullopt : std::optional(traffic);
}

std::optional<Sharding> ShardingOf(const Parallelism& split) {
  if (IsOneOf(split.name, {kFsdp, kHybridSharding})) return Sharding::kFullyShardedDdp;
  if (split.zero_stage < 1 || split.zero_stage > 3) return std::nullopt;
  return static_cast<Sharding>(split.zero_stage - 1);
}

// DeepSpeed keeps its working weights in the type that it computes in. FSDP may keep fp32 under autocast.
std::optional<double> FindValueBytes(const RunAnalysis& run, Sharding sharding) {
  const std::string_view type = run.facts.Value(kParameterType);
  const std::string_view precision = run.facts.Value(kPrecision);
  const auto is_on = [&](std::string_view key) { return ParseSwitch(run.facts.Value(key)).value_or(false); };
  if (Contains(precision, "16") || is_on("bf16") || is_on("fp16"))
    return sharding != Sharding::kFullyShardedDdp || Contains(type, "16") || precision.ends_with("true")
               ? std::optional(2)
               : std::nullopt;
  if (!type.empty()) return Contains(type, "16") ? 2 : 4;
  return IsOneOf(precision, {"fp32", "32", "32-true", "no"}) ? std::optional(4) : std::nullopt;
}

std::optional<SplitTraffic> FromModelSize(const RunAnalysis& run) {
  const std::optional<Sharding> sharding = ShardingOf(run.parallelism);
  const std::optional<int> ranks_per_host = RanksPerHost(run);
  const std::optional<ParallelLayout>& layout = run.parallelism.layout;
  const Fact<Quantity>* trained = run.facts.Find(Measure::kParameters);
  // A recording counts only its own rank's shards.
  if (!sharding || !ranks_per_host || trained == nullptr || (!layout && run.parallelism.name == kHybridSharding) ||
      (!run.facts.Of<Recording>().empty() && trained->basis != Basis::kFlag))
    return std::nullopt;
  const Fact<Quantity>* all = run.facts.Find(Measure::kAllParameters);
  if (run.facts.Has(EventKind::kModelPartlyFrozen) &&
      (all == nullptr || (trained->value.measure != Measure::kTrainableParameters && trained->basis != Basis::kFlag)))
    return std::nullopt;
  if (all == nullptr || all->value.value < trained->value.value) all = trained;

  const std::optional<double> value_bytes = FindValueBytes(run, *sharding);
  const double accumulation = std::max(1.0, run.facts.Value(Measure::kAccumulation).value_or(1));
  const bool counts_updates = run.step_unit == StepUnit::kUpdate;
  const ShardedJob job{.sharding = *sharding,
                       .weight_bytes = all->value.value * value_bytes.value_or(2),
                       .trained_bytes = trained->value.value * value_bytes.value_or(2),
                       .shards = layout ? layout->shard : *run.world_size,
                       .replicas = layout ? layout->replicate : 1,
                       .micro_batches = counts_updates ? accumulation : 1,
                       .updates = counts_updates ? 1 : 1 / accumulation};
  SplitTraffic traffic{
      .groups = GroupsOf(job),
      .is_counted = false,
      .is_assumed = !value_bytes || (accumulation > 1 && run.step_unit == StepUnit::kUnknown),
      .micro_batches = job.micro_batches,
      .origin =
          fmt::format("Under {}, {} parameters {} {:.0f} bits{}", run.parallelism.name, FormatCount(all->value.value),
                      value_bytes ? "of" : "of at least", 8 * value_bytes.value_or(2),
                      job.micro_batches > 1 ? fmt::format(" and {:.0f} micro-batches", accumulation) : ""),
      .source = all->source};
  if (job.shards == run.world_size)
    traffic.model = {trained->value.value, value_bytes.value_or(2), value_bytes.value_or(2), 1, job.updates};
  Place(run, *ranks_per_host, traffic);
  return traffic;
}

}  // namespace

double SplitTraffic::Sum(Purpose purpose, double GroupTraffic::*figure) const {
  double sum = 0;
  for (const GroupTraffic& group : groups) sum += group.purpose == purpose ? group.*figure : 0;
  return sum;
}

Purpose SplitTraffic::MainPurpose() const {
  const auto most = std::ranges::max_element(groups, {}, &GroupTraffic::link_bytes);
  return most == groups.end() ? Purpose::kOther : most->purpose;
}

std::optional<SplitTraffic> SplitTrafficOf(const RunAnalysis& run) {
  if (std::optional<SplitTraffic> recorded = FromRecordings(run)) return recorded;
  if (std::optional<SplitTraffic> logged = FromLoggedCalls(run)) return logged;
  if (run.parallelism.strategy != Strategy::kSharded) return std::nullopt;
  if (std::optional<SplitTraffic> traced = FromTrace(run)) return traced;
  return FromModelSize(run);
}

bool ShardsAcrossHosts(const RunAnalysis& run) {
  const Parallelism& split = run.parallelism;
  if (!run.SpansHosts() || !split.SplitsModel()) return false;
  if (run.split_traffic && run.split_traffic->is_counted && !run.split_traffic->groups.empty()) {
    return run.split_traffic->MainPurpose() <= Purpose::kGradients &&
           run.split_traffic->Sum(Purpose::kWeights, &GroupTraffic::link_bytes) > 0;
  }
  if (split.strategy != Strategy::kSharded) return false;
  if (!split.layout) return split.name != kHybridSharding;
  return split.layout->replicate == 1 || split.layout->shard > RanksPerHost(run).value_or(split.layout->shard);
}

std::optional<int> RanksPerHost(const RunAnalysis& run) {
  if (!run.world_size || !(run.hosts > 0) || *run.world_size < *run.hosts || *run.world_size % *run.hosts != 0)
    return std::nullopt;
  return *run.world_size / *run.hosts;
}

bool UsesGloo(const RunAnalysis& run) {
  const std::string_view backend = run.facts.Value(kBackend);
  return backend == "gloo" || (backend.empty() && run.facts.Has(EventKind::kUsesCpu));
}

std::optional<double> LinkBytesOf(const RunAnalysis& run) {
  if (!run.SpansHosts()) return std::nullopt;
  if (run.split_traffic)
    return run.split_traffic->is_assumed ? std::nullopt : std::optional(run.split_traffic->link_bytes);
  if (const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run); !recordings.empty()) {
    const Recording& first = recordings[0]->value;
    if (!run.parallelism.IsDataParallel() || first.layout.bytes.empty()) return std::nullopt;
    const JobShape shape = ShapeOf(run);
    const double gradients = std::reduce(first.layout.bytes.begin(), first.layout.bytes.end());
    return RingBytes(gradients, shape.ranks) * WireShare(first.method, shape) * first.total.exchanges /
           first.total.count;
  }
  if (!run.traffic || !run.world_size || !run.parallelism.IsDataParallel()) return std::nullopt;
  return run.traffic->LinkBytes();
}

}  // namespace paceline
