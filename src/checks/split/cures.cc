#include "checks/split/cures.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/network.h"
#include "base/text.h"
#include "base/units.h"
#include "model/layout_facts.h"
#include "simulator/exchange_cost.h"
#include "simulator/split_cost.h"

namespace paceline {
namespace {

constexpr double kWorthwhileShare = 0.8;  // Of today's bytes.

// Another way to shard, and what a host would then send in a step, if today's bytes are known.
struct Cure {
  std::string change;
  std::optional<double> link_bytes;
  bool needs_whole_model = false;  // On each rank.
};

std::optional<Cure> FindCure(const RunAnalysis& run) {
  const int stage = run.parallelism.zero_stage;
  const std::optional<int> ranks_per_host = RanksPerHost(run);
  const SplitTraffic* traffic = run.split_traffic && !run.split_traffic->groups.empty() ? &*run.split_traffic : nullptr;
  const bool is_known = traffic != nullptr && ranks_per_host && run.parallelism.strategy == Strategy::kSharded;
  const double reduced = is_known ? traffic->Sum(Purpose::kGradients, &GroupTraffic::bytes) : 0;
  const auto if_known = [&](double bytes) { return is_known ? std::optional(bytes) : std::nullopt; };
  if (stage == 1 || run.parallelism.name == kDistributedOptimizer) return std::nullopt;
  if (stage > 1 || run.parallelism.name == kZero) {
    Cure cure{"set ZeRO's stage to 1", std::nullopt, true};
    if (!is_known) return cure;
    const ShardedJob job{Sharding::kZero1, 0, reduced / traffic->micro_batches, *run.world_size};
    cure.link_bytes = LinkBytes(GroupsOf(job), *ranks_per_host, UsesGloo(run));
    return cure;
  }
  const double across = RingBytes(reduced, run.hosts.value_or(2));
  if (ranks_per_host == 1) return Cure{"use DDP", if_known(across), true};
  const std::string mesh = ranks_per_host ? fmt::format("({}, {})", *run.hosts, *ranks_per_host) : "(hosts, GPUs)";
  return Cure{fmt::format("shard inside each host and replicate across them: give FSDP2 a mesh of shape {}, or FSDP1 "
                          "the strategy HYBRID_SHARD",
                          mesh),
              if_known(across)};
}

// Whether every rank has room for all weights, gradients and Adam's state, by a generous bound.
bool HasRoomForWholeModel(const RunAnalysis& run) {
  constexpr double kStateBytesPerGradientByte = 8;  // Four values of 32 bits, for a gradient of 16.
  const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run);
  if (recordings.empty() || !run.split_traffic || run.parallelism.strategy != Strategy::kSharded) return false;
  const SplitTraffic& traffic = *run.split_traffic;
  const double needed = traffic.Sum(Purpose::kWeights, &GroupTraffic::bytes) +
                        kStateBytesPerGradientByte * traffic.Sum(Purpose::kGradients, &GroupTraffic::bytes);
  const double sharers = RanksPerHost(run).value_or(*run.world_size);
  return std::ranges::all_of(recordings, [&](const Fact<Recording>* rank) {
    if (rank->value.statuses.empty()) return false;
    const ProcessStatus& last = rank->value.statuses.back();
    return needed < (rank->value.on_gpu ? last.free_device_bytes + last.device_bytes - last.peak_device_bytes
                                        : last.free_host_bytes / sharers);
  });
}

// Empty unless it is known.
std::string DescribeOutcome(const RunAnalysis& run, std::optional<double> link_bytes,
                            std::optional<double> lost_seconds) {
  if (!link_bytes) return "";
  const std::string bytes = fmt::format(" A host then sends {} a step", FormatBytes(*link_bytes));
  if (!lost_seconds) return bytes + ".";
  const double step = *run.seconds[Phase::kStep];
  const double expected = step - *lost_seconds * (1 - *link_bytes / run.split_traffic->link_bytes);
  return fmt::format("{}, so expect a step of about {}, which is {:.1f}x faster.", bytes, FormatSeconds(expected),
                     step / expected);
}

// Empty if our flags do not cover the job, or have done what they can.
std::string AdviseOnFlags(const RunAnalysis& run, std::optional<double> lost_seconds) {
  if (!IsCoveredByFix(run)) return "";
  const SplitTraffic* traffic = run.split_traffic ? &*run.split_traffic : nullptr;
  const bool is_fixed = traffic != nullptr && traffic->is_fixed;
  const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run);
  if (!is_fixed && !recordings.empty() && recordings[0]->value.fix) return "";  // It has said why it changed nothing.
  const std::optional<double> bytes = LinkBytesUnder(is_fixed ? kFewestAdvised : Method::kExact, run);
  if (is_fixed ? !bytes || recordings[0]->value.fix.value_or(AppliedFix()).asked.starts_with("--compress")
               : bytes && *bytes > kWorthwhileShare * traffic->link_bytes)
    return "";
  return (is_fixed ? "Try `paceline run --compress 4`, which is lossy."
                   : "Start the same command with `paceline run --fix` on each host, which keeps the mathematics and "
                     "sends each change of a weight only once.") +
         DescribeOutcome(run, bytes, lost_seconds);
}

}  // namespace

bool IsCoveredByFix(const RunAnalysis& run) {
  const Parallelism& split = run.parallelism;
  return (IsOneOf(split.name, {kFsdp, kZero, kFsdpOrZero}) || split.zero_stage > 1) &&
         split.strategy == Strategy::kSharded && (!split.layout || split.layout->shard == run.world_size);
}

std::optional<double> LinkBytesUnder(Method method, const RunAnalysis& run) {
  if (!run.split_traffic || !run.split_traffic->model || !run.hosts) return std::nullopt;
  return LinkBytes({method, method}, *run.split_traffic->model, *run.hosts);
}

std::string AdviseOnSharding(const RunAnalysis& run, std::optional<double> lost_seconds) {
  const std::string flags = AdviseOnFlags(run, lost_seconds);
  const std::optional<Cure> cure = FindCure(run);
  if (!cure || (cure->link_bytes && *cure->link_bytes > kWorthwhileShare * run.split_traffic->link_bytes)) {
    return !flags.empty()
               ? flags
               : "Keep the job on one host, or get a faster link. On this one, make updates rarer: use ZeRO stage 1 or "
                 "DDP, and accumulate more micro-batches.";
  }
  const std::string_view condition = HasRoomForWholeModel(run) ? "since the model fits in the free memory"
                                     : cure->needs_whole_model ? "if each GPU can hold the whole model"
                                                               : "if one host can hold the whole model";
  std::string advice = fmt::format("{}{}, {}.{}", flags.empty() ? "Change the layout: " : flags + " Or, ", condition,
                                   cure->change, DescribeOutcome(run, cure->link_bytes, lost_seconds));
  if (run.parallelism.zero_stage == 3 && RanksPerHost(run) > 1 && !HasRoomForWholeModel(run))
    advice +=
        fmt::format(" If not, set zero_hpz_partition_size to {}, which keeps half of the gathers inside each host.",
                    *RanksPerHost(run));
  return advice;
}

std::string AdviseOnPlacement(const RunAnalysis& run) {
  const std::optional<ParallelLayout>& layout = run.parallelism.layout;
  const std::optional<int> ranks_per_host = RanksPerHost(run);
  if (!layout || !ranks_per_host) return "";
  const Purpose purpose = run.split_traffic ? run.split_traffic->MainPurpose() : Purpose::kOther;
  if (purpose == Purpose::kStages)
    return "The pipeline sends each micro-batch's activations between the hosts. Cut the model where they are smaller, "
           "or get a faster link.";
  if (layout->tensor > *ranks_per_host && (purpose == Purpose::kActivations || purpose == Purpose::kOther)) {
    return fmt::format(
        "Tensor parallelism exchanges activations in every layer, and its group of {} ranks spans hosts. "
        "Lower its size to {}, and use pipeline or data parallelism between the hosts.",
        layout->tensor, *ranks_per_host);
  }
  if (purpose != Purpose::kActivations) return "";
  return "Each tensor-parallel group spans hosts, though one host has room for it. Make the tensor axis the last of "
         "the "
         "device mesh, so that a group's ranks are neighbours.";
}

std::string AdviseOnSockets(const Study& study, const RunAnalysis& run, std::optional<double> bits_per_second) {
  const std::optional<LinkRate> capacity =
      bits_per_second ? RateBeyondSockets(study, run, *bits_per_second) : std::nullopt;
  if (!capacity) return "";
  const bool has_threads =
      run.facts.Find(kSocketThreads) != nullptr || run.facts.Find("NCCL_SOCKET_NTHREADS") != nullptr;
  return fmt::format("The job gets {} of the {} that the link can carry. {}",
                     FormatPercent(*bits_per_second / capacity->bits_per_second),
                     FormatBitsPerSecond(capacity->bits_per_second),
                     has_threads ? "Raise NCCL_SOCKET_NTHREADS and NCCL_NSOCKS_PERTHREAD, up to a product of 64."
                                 : fmt::format("NCCL's TCP takes one socket unless told otherwise: set "
                                               "NCCL_SOCKET_NTHREADS={} and NCCL_NSOCKS_PERTHREAD={} on each host.",
                                               kAdvisedSocketThreads, kSocketsForThread));
}

}  // namespace paceline
