#include "analysis/traffic.h"

#include <algorithm>

#include "analysis/contrast.h"
#include "analysis/nccl_algorithm.h"
#include "base/text.h"
#include "base/units.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

// Where the weights, and so their gradients, are known to take 16 bits. Autocast leaves both at 32.
const Fact<Setting>* FindHalfWeights(const Run& run) {
  const Fact<Setting>* half = nullptr;
  for (const Fact<Setting>& fact : run.facts.Of<Setting>()) {
    const auto& [kind, key, value] = fact.value;
    const bool names_type = IsOneOf(key, {kParameterType, "torch_dtype"});
    if (names_type && value.ends_with("float32")) return nullptr;
    if (half == nullptr &&
        ((names_type && value.ends_with("float16")) || (key == kPrecision && value.ends_with("16-true")) ||
         (key == "pure_bf16" && ParseSwitch(value).value_or(false))))
      half = &fact;
  }
  // peft keeps its adapters at 32 bits beside frozen weights of any type.
  return run.facts.Has(EventKind::kModelPartlyFrozen) && run.facts.Of<Recording>().empty() ? nullptr : half;
}

std::optional<Traffic> FindGradients(const Run& run) {
  const auto of_bytes = [&](double bytes, const std::optional<Source>& source) {
    return Traffic{bytes, run.world_size.value_or(2), FormatBytes(bytes) + " of gradients", source};
  };
  const Fact<Quantity>* parameters = run.facts.Find(Measure::kParameters);
  for (const RankSteps& steps : run.series) {
    if (!steps.collectives_per_step) continue;
    const CollectiveTally& calls = *steps.collectives_per_step;
    if (calls.sharded_bytes > calls.reduced_bytes && calls.smallest_group > 0 &&
        calls.sharded_bytes > (parameters == nullptr ? 0 : parameters->value.value))
      return std::nullopt;  // That is no DDP.
    if (calls.reduced_bytes > (parameters == nullptr ? 0 : parameters->value.value))
      return of_bytes(calls.reduced_bytes, run.first_collective_call);
  }
  const bool counts_frozen = parameters != nullptr && run.facts.Has(EventKind::kModelPartlyFrozen) &&
                             parameters->value.measure != Measure::kTrainableParameters &&
                             parameters->basis != Basis::kFlag && run.facts.Of<Recording>().empty();
  if (parameters != nullptr && !counts_frozen) {
    Traffic traffic = Traffic::OfParameters(parameters->value.value, run.world_size);
    traffic.source = parameters->source;
    if (FindHalfWeights(run) != nullptr) {
      traffic.gradient_bytes /= 2;
      traffic.origin += " of 16 bits";
    }
    return traffic;
  }
  const std::vector<Fact<SharedTrace>>& traces = run.facts.Of<SharedTrace>();
  if (traces.empty() || traces[0].value->gradient_bytes == 0) return std::nullopt;
  return of_bytes(traces[0].value->gradient_bytes, traces[0].source);
}

}  // namespace

Traffic Traffic::OfParameters(double parameters, std::optional<int> ranks) {
  return {parameters * kGradientBytesPerParameter, ranks.value_or(2), FormatCount(parameters) + " parameters"};
}

double Traffic::LinkBytes() const {
  return tree_hosts > 0 ? TreeBytes(gradient_bytes, tree_hosts) : RingBytes(gradient_bytes, ranks);
}

double Traffic::SecondsAt(double bits_per_second) const { return TransferSeconds(LinkBytes(), bits_per_second); }
double Traffic::LeastSecondsAt(double bits_per_second) const {
  return TransferSeconds(gradient_bytes, bits_per_second);
}

std::optional<Traffic> TrafficOf(const Run& run) {
  std::optional<Traffic> traffic = FindGradients(run);
  if (traffic && run.SpansHosts() && IsToldToUseTree(run)) traffic->tree_hosts = run.hosts.value_or(2);
  return traffic;
}

std::optional<CompressionEstimate> EstimateCompression(const RunAnalysis& run, std::optional<double> bits_per_second,
                                                       std::optional<double> compute_seconds) {
  if (run.parallelism.SplitsModel()) return std::nullopt;
  if (!run.seconds[Phase::kStep]) return CompressionEstimate();
  const double step = *run.seconds[Phase::kStep];
  if (run.replay) {
    const std::optional<AppliedFix>& fix = RecordingsOf(run)[0]->value.fix;
    if (fix && fix->asked == "--compress auto" && !fix->reason.empty()) return std::nullopt;
    const auto [method, gain] = run.replay->GainOfFix(Compression::kAuto);
    if (gain < kSmallestRealSlowdown || !IsLossy(method)) return std::nullopt;
    return CompressionEstimate{.method = method, .step_seconds = (1 - gain) * step};
  }
  if (!run.traffic || !bits_per_second) return CompressionEstimate();

  const JobShape shape = ShapeOf(run);
  const double link_share =
      run.traffic->tree_hosts > 0 ? run.traffic->LinkBytes() / run.traffic->gradient_bytes : RingBytes(1, shape.ranks);
  const Cluster stock{.ranks = shape.ranks, .seconds_per_byte = TransferSeconds(link_share, *bits_per_second)};
  const double on_link = run.traffic->gradient_bytes * stock.seconds_per_byte;
  // The most that the step can hold beside the transfer, with all of backward hidden behind it.
  if (!compute_seconds && on_link < step) compute_seconds = std::min(step, (step - on_link) / (1 - kBackwardShare));
  if (!compute_seconds) return CompressionEstimate{.link_seconds = on_link * WireShare(kFewestAdvised, shape)};
  const Workload workload = AssumeWorkload(run.traffic->gradient_bytes, *compute_seconds, GradientTiming::kEven);
  const auto [method, fixed] = UnderFix(Compression::kAuto, workload, stock, shape, kFewestAdvised);
  // What the link does not explain of the step stays in it.
  const double expected = MeanStepSeconds(workload, fixed) + std::max(0.0, step - MeanStepSeconds(workload, stock));
  if (expected > (1 - kSmallestRealSlowdown) * step) return CompressionEstimate();
  return CompressionEstimate{.method = method, .step_seconds = expected};
}

}  // namespace paceline
