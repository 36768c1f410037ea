#include <algorithm>
#include <cmath>

#include "analysis/network.h"
#include "checks/remedies/remedies.h"
#include "checks/split/cures.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

constexpr double kMegabyte = 1 << 20;
constexpr double kLargeShare = 0.25;

// What the collectives cost a step. On GPUs, a recording of a sharded job misses most waits.
double ExposedShare(const RunAnalysis& run) {
  if (!run.communication || (ShardsAcrossHosts(run) && !run.TimesSplitWaits())) return ShardsAcrossHosts(run) ? 0.5 : 0;
  const Communication& measured = *run.communication;
  return measured.transfer && run.replay ? measured.transfer->lost_share
                                         : measured.exposed_seconds / measured.step_seconds;
}

TunedSettings Joined(TunedSettings a, TunedSettings b) {
  a.merge(b);
  return a;
}

// The next width down. One bit costs too much held-out loss to be chosen for its speed alone.
void AddFewerBits(const RunAnalysis& run, Method method, double exposed, std::vector<Remedy>& out) {
  const Method next = BitsOf(method) > BitsOf(kFewestAdvised) ? kFewestAdvised : Method::k2Bits;
  if (BitsOf(next) >= BitsOf(method)) return;
  Remedy remedy{{{tunable::kCompress.name, NameOf(Fixed(next))}}, exposed * (1 - 1.0 * BitsOf(next) / BitsOf(method))};
  // Even hidden bytes cost CPU time, which the waits do not show.
  if (next == kFewestAdvised && exposed < kLargeShare && !run.UsesGpus()) remedy.gain.reset();
  out.push_back(std::move(remedy));
}

void AddForDdp(const RunAnalysis& run, double exposed, std::vector<Remedy>& out) {
  const Method method = RecordingsOf(run)[0]->value.method;
  if (IsLossy(method)) return AddFewerBits(run, method, exposed, out);
  if (!run.traffic) return;
  const double now = BucketBytesOf(run);
  const double wanted = OverlapBucketBytes(run.traffic->gradient_bytes);
  const TunedSettings buckets = Set(tunable::kBucket, wanted / kMegabyte);
  const double by_buckets = run.GainOf(Change::kSmallBuckets).value_or(exposed / 4);
  if (wanted < std::min(now, run.traffic->gradient_bytes) / 2) out.push_back({buckets, by_buckets});
  if (wanted > 2 * now) out.push_back({buckets, exposed / 2});  // The replay leaves out what each bucket costs.
  if (!run.SpansHosts()) return;
  if (run.world_size > run.hosts && method == Method::kStock) {
    const double both = run.GainOf(Change::kFix).value_or(exposed / 3);
    if (both > by_buckets) out.push_back({Joined(buckets, SwitchOn({tunable::kSumInsideHosts})), both});
  }
  const std::optional<CompressionEstimate> estimate = EstimateCompression(run, std::nullopt, std::nullopt);
  if (!estimate) return;
  const Method fewer = SpecOf(estimate->method).is_option ? estimate->method : kFewestAdvised;
  out.push_back({Joined(buckets, {{tunable::kCompress.name, NameOf(Fixed(fewer))}}),
                 estimate->step_seconds ? 1 - *estimate->step_seconds / *run.seconds[Phase::kStep]
                                        : exposed * (1 - BitsOf(fewer) / 32.0)});
}

void AddForShards(const RunAnalysis& run, double exposed, std::vector<Remedy>& out) {
  using namespace tunable;
  if (!IsCoveredByFix(run)) return;
  const auto gain_of = [&](Method method) {
    const std::optional<double> bytes = LinkBytesUnder(method, run);
    return exposed * (bytes ? 1 - *bytes / run.split_traffic->link_bytes : 0.5);
  };
  const std::optional<AppliedFix>& fix = RecordingsOf(run)[0]->value.fix;
  if (!fix || !fix->asked.starts_with("--compress"))
    out.push_back({{{kCompress.name, NameOf(Fixed(kFewestAdvised))}}, gain_of(kFewestAdvised)});
  if (fix) return;
  // The two that take host memory are also tried apart, in case they do not fit together.
  const double gain = gain_of(Method::kExact);
  out.push_back({SwitchOn({kSumInsideHosts, kCacheShards, kDeferGradients}), gain});
  out.push_back({SwitchOn({kSumInsideHosts, kCacheShards}), gain / 2});
  out.push_back({SwitchOn({kSumInsideHosts, kDeferGradients}), gain / 3});
}

void AddForLink(const Study& study, const RunAnalysis& run, double exposed, std::vector<Remedy>& out) {
  const bool is_nccl = !UsesNoNccl(run);
  out.push_back(
      {{{(is_nccl ? tunable::kNcclInterface : tunable::kGlooInterface).name, kAnotherNetwork}}, 0.9 * exposed});
  if (!is_nccl) return;
  const CollectiveTransfer* transfer =
      run.communication && run.communication->transfer ? &*run.communication->transfer : nullptr;
  if (transfer != nullptr && transfer->bits_per_second) {
    if (const std::optional<LinkRate> capacity = RateBeyondSockets(study, run, *transfer->bits_per_second))
      out.push_back({Set(tunable::kSocketThreads, kAdvisedSocketThreads),
                     exposed * (1 - *transfer->bits_per_second / capacity->bits_per_second)});
  }
  // Between two hosts, a tree sends the gradients once. Only the all-reduce has one.
  if (run.hosts == 2 && run.world_size > 2 && !run.parallelism.SplitsModel() && run.facts.Find("NCCL_ALGO") == nullptr)
    out.push_back({{{tunable::kAlgorithm.name, "Tree"}}, exposed * (1 - 1 / RingBytes(1, *run.world_size))});
}

}  // namespace

void AddExchangeRemedies(const Study& study, const RunAnalysis& run, std::vector<Remedy>& out) {
  const double exposed = ExposedShare(run);
  if (ShardsAcrossHosts(run)) AddForShards(run, exposed, out);
  if (RecordingsOf(run)[0]->value.total.exchanges > 0 && !run.parallelism.SplitsModel()) AddForDdp(run, exposed, out);
  if (run.SpansHosts() && exposed >= kLargeShare) AddForLink(study, run, exposed, out);
}

}  // namespace paceline
