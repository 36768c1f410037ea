#include "analysis/split/recorded_groups.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "analysis/run_analysis.h"
#include "base/text.h"
#include "simulator/split_cost.h"

namespace paceline {
namespace {

using Recordings = std::vector<const Fact<Recording>*>;

// The callers of a collective that `--fix` carried, and of the bytes that it then sent to other hosts.
constexpr std::string_view kFixed = "paceline";
constexpr std::string_view kSent = "link";

Purpose PurposeOf(const CollectiveUse& use, const ParallelLayout& layout) {
  if (use.IsPointToPoint()) return layout.pipeline > 1 ? Purpose::kStages : Purpose::kOther;
  if (use.caller == "tensor") return use.group.count == layout.tensor ? Purpose::kActivations : Purpose::kOther;
  // DeepSpeed's own tensor parallelism calls from the same place as its ZeRO.
  const bool shards = IsOneOf(use.caller, {"fsdp", kFixed, kSent}) || (use.caller == "deepspeed" && layout.tensor == 1);
  return shards ? PurposeInSharding(use.operation) : Purpose::kOther;
}

// Which hosts a group's ranks are on. Each group is looked through once, however many ranks it has.
class Placement {
 public:
  explicit Placement(const Recordings& ranks) : ranks_(ranks) {}

  bool Holds(const RankSet& group) const { return group.count > 0 && group.Last() < std::ssize(ranks_); }
  const std::string& HostOf(int rank) const { return ranks_[rank]->scope.host; }
  bool Crosses(int rank, const CollectiveUse& use) {
    return use.IsPointToPoint() ? HostOf(rank) != HostOf(use.group.first) : MembersByHost(use.group).size() > 1;
  }

  // The share of the use's bytes that this rank sends to other hosts.
  double SentShare(int rank, const CollectiveUse& use, bool is_gloo) {
    const RankSet& group = use.group;
    if (!Crosses(rank, use) || use.operation == "recv" || use.caller == kFixed) return 0;
    if (use.operation == "send" || use.caller == kSent) return 1;
    const std::map<std::string_view, double>& hosts = MembersByHost(group);
    const auto own = hosts.find(HostOf(rank));
    if (own == hosts.end()) return 0;
    if (use.operation == "all_to_all") return 1 - own->second / group.count;
    // The ranks take turns as the root, whose bytes reach each other host once.
    if (IsOneOf(use.operation, {"broadcast", "reduce"}))
      return (1 - 1 / static_cast<double>(hosts.size())) / own->second;
    const int next = rank + group.stride > group.Last() ? group.first : rank + group.stride;
    return HostOf(next) == HostOf(rank) ? 0 : RingShare(use.operation, group.count, is_gloo);
  }

 private:
  const std::map<std::string_view, double>& MembersByHost(const RankSet& group) {
    const auto [entry, is_new] = members_.try_emplace({group.first, group.stride, group.count});
    for (int index = 0; is_new && index < group.count; ++index) ++entry->second[HostOf(group[index])];
    return entry->second;
  }

  const Recordings& ranks_;
  std::map<std::array<int, 3>, std::map<std::string_view, double>> members_;
};

struct Sum {
  GroupTraffic traffic{.exposed_seconds = 0};
  std::set<int> ranks;
  std::map<std::string_view, double> sent_by_host;
};

// Compiled graphs, DDP's reducer and frameworks that we do not know call collectives out of Python's sight.
bool SeesEachAxis(const SplitTraffic& traffic, const ParallelLayout& layout, const Recording& rank) {
  const auto has = [&](Purpose purpose) { return traffic.Sum(purpose, &GroupTraffic::bytes) > 0; };
  return rank.ddp_modules == 0 && layout.context == 1 && layout.expert == 1 &&
         (layout.shard == 1 || has(Purpose::kWeights)) &&
         (layout.shard * layout.replicate == 1 || has(Purpose::kGradients)) &&
         (layout.tensor == 1 || has(Purpose::kActivations)) && (layout.pipeline == 1 || has(Purpose::kStages));
}

// Between steps DeepSpeed's optimizer may hold no parameters, but its stage says how often it reduces them.
std::optional<ShardedModel> ModelOf(const SplitTraffic& traffic, int zero_stage, const Recordings& ranks) {
  const double gathered = traffic.Sum(Purpose::kWeights, &GroupTraffic::values);
  const double reduced = traffic.Sum(Purpose::kGradients, &GroupTraffic::values);
  double trained = zero_stage == 0 ? 0 : reduced / (zero_stage == 1 ? 1 : traffic.micro_batches);
  for (const Fact<Recording>* rank : ranks) trained += zero_stage == 0 ? rank->value.own_parameters : 0;
  if (gathered == 0 || reduced == 0 || trained == 0) return std::nullopt;
  // FSDP 1 also reduces frozen weights, which `--fix` leaves out. Then the bytes do not show how often it reduces.
  const double reductions = std::round(reduced / trained);
  return ShardedModel{
      .trained_values = trained,
      .weight_value_bytes = traffic.Sum(Purpose::kWeights, &GroupTraffic::bytes) / gathered,
      .gradient_value_bytes = traffic.Sum(Purpose::kGradients, &GroupTraffic::bytes) / reduced,
      .crossings = zero_stage == 0 && reductions <= std::ceil(traffic.micro_batches) ? std::max(1.0, reductions) : 1};
}

}  // namespace

Purpose PurposeInSharding(std::string_view operation) {
  if (Contains(operation, "reduce")) return Purpose::kGradients;
  return IsOneOf(operation, {"all_gather", "broadcast"}) ? Purpose::kWeights : Purpose::kOther;
}

std::optional<SplitTraffic> FromRecordings(const RunAnalysis& run) {
  const Recordings ranks = RecordingsOf(run);
  const std::optional<ParallelLayout>& layout = run.parallelism.layout;
  if (!layout || ranks.empty() || std::ssize(ranks) != run.world_size) return std::nullopt;
  const bool is_gloo = UsesGloo(run);
  Placement placement(ranks);
  std::map<std::tuple<Purpose, std::string_view, int, int>, Sum> sums;
  std::map<std::string_view, double> sent_by_host;
  bool is_fixed = false;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const Recording& own = ranks[rank]->value;
    if (ranks[rank]->scope.rank != rank) return std::nullopt;
    for (size_t i = 0; i < own.uses.size(); ++i) {
      const CollectiveUse& use = own.uses[i];
      const UseCost& cost = own.total.uses[i];
      if (cost.calls == 0) continue;
      if (!placement.Holds(use.group)) return std::nullopt;
      const Purpose purpose = PurposeOf(use, *layout);
      const RankSet kind = use.IsPointToPoint() ? RankSet{0, 1, 2} : RankSet{0, use.group.stride, use.group.count};
      Sum& sum = sums[{purpose, use.operation, kind.stride, kind.count}];
      const double share = use.caller == kSent ? 0 : 1 / own.total.count;
      sum.traffic = {purpose,
                     use.operation,
                     kind,
                     sum.traffic.bytes + share * cost.bytes,
                     sum.traffic.calls + share * cost.calls,
                     0,
                     *sum.traffic.exposed_seconds + share * cost.seconds,
                     sum.traffic.values + (use.value_bytes > 0 ? share * cost.bytes / use.value_bytes : 0)};
      is_fixed |= use.caller == kFixed;
      sum.ranks.insert(rank);
      const double sent = placement.SentShare(rank, use, is_gloo) * cost.bytes / own.total.count;
      sum.sent_by_host[placement.HostOf(rank)] += sent;
      sent_by_host[placement.HostOf(rank)] += sent;
    }
  }
  if (sums.empty()) return std::nullopt;

  const Recording& first = ranks[0]->value;
  const auto& [busiest, link_bytes] =
      *std::ranges::max_element(sent_by_host, {}, [](const auto& host) { return host.second; });
  SplitTraffic traffic{.link_bytes = link_bytes,
                       .micro_batches = std::max(1.0, first.total.backwards / first.total.count),
                       .origin = "The recorded collectives",
                       .source = ranks[0]->source,
                       .is_fixed = is_fixed};
  for (auto& [key, sum] : sums) {
    GroupTraffic& group = traffic.groups.emplace_back(sum.traffic);
    for (double* figure : {&group.bytes, &group.calls, &*group.exposed_seconds, &group.values})
      *figure /= static_cast<double>(sum.ranks.size());
    group.link_bytes = sum.sent_by_host[busiest];
    // On a GPU, FSDP and ZeRO wait for streams of their own, where the recorder has no marks.
    if (first.on_gpu && layout->shard > 1) group.exposed_seconds.reset();
  }
  if (layout->shard == std::ssize(ranks)) traffic.model = ModelOf(traffic, run.parallelism.zero_stage, ranks);
  return SeesEachAxis(traffic, *layout, first) ? std::optional(traffic) : std::nullopt;
}

double LeastWaitSeconds(const RunAnalysis& run) {
  const Recordings ranks = RecordingsOf(run);
  const bool spans_hosts = run.SpansHosts();
  Placement placement(ranks);
  double least = std::numeric_limits<double>::max();
  double idle = *run.seconds[Phase::kStep];  // At least this long, no rank works.
  for (const Fact<Recording>* rank : ranks) {
    const Recording& own = rank->value;
    // Ranks that take turns on a CPU each wait for the other's turn.
    double seconds = -own.total.queued;
    for (size_t i = 0; i < own.uses.size(); ++i) {
      const CollectiveUse& use = own.uses[i];
      const bool counts = own.total.uses[i].calls > 0 && !use.IsPointToPoint() &&
                          (!spans_hosts || placement.Crosses(rank->scope.rank, use));
      if (counts) seconds += own.total.uses[i].seconds;
    }
    least = std::min(least, seconds / own.total.count);
    idle -= (own.total.wall - seconds - own.total.queued) / own.total.count;
  }
  return std::max({0.0, least, idle});
}

}  // namespace paceline
