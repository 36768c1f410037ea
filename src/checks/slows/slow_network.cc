#include "analysis/compression.h"
#include "analysis/network.h"
#include "analysis/recorded.h"
#include "analysis/speed.h"
#include "analysis/traced.h"
#include "checks/registry.h"
#include "checks/slows/slow_network_probed.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "slow-network",
    .kind = FindingKind::kSlows,
    .title = "The link between the hosts is the limit",
    .detects =
        "The gradients' bytes over the link's rate come near the step time. A ring all-reduce of S bytes among n ranks "
        "sends 2(n-1)/n x S out of each host; no method sends less than S. In a probe, also a link that is far slower "
        "than the others.",
    .why = "Every step waits until all gradients have crossed the link, however fast the GPUs are.",
    .fix =
        "Start the job under `paceline run --compress auto`, which is lossy, or `--fix`, which is not. Or keep it on "
        "one host, get a faster link, or exchange less often with gradient accumulation and no_sync.",
    .not_when =
        "One rank's collectives are short, so that it is late and the link is idle; or the run scales well in spite of "
        "the arithmetic.",
};

constexpr double kLargeShare = 0.25;
constexpr double kSmallestTransferShare = 0.5;
// Gradients in half precision or frozen layers can halve the bytes. Beyond that, they go by another road.
constexpr double kLargestFloorShare = 2.2;
constexpr double kSlowLinkBitsPerSecond = 2.5e9;
// Inside a host, gloo on busy cores and NCCL on one lane of PCIe are still faster than these.
constexpr double kSlowestLoopbackBitsPerSecond = 1.2e9;
constexpr double kSlowestBusBitsPerSecond = 3e9;
// Smaller or shorter ones are mostly latency.
constexpr double kSmallCollectiveBytes = 64 << 10;
constexpr double kLongCollectiveSeconds = 2e-3;

std::string AdviseOnHardware(const Study& study, const RunAnalysis& run) {
  for (const RunAnalysis& other : study.runs) {
    const std::optional<Speedup> speedup =
        other.hosts == 1 && other.world_size == run.world_size ? MeasureSpeedup(run, other) : std::nullopt;
    if (speedup)
      return fmt::format("The same {} in one host are {:.1f}x faster. Across hosts, get a faster link",
                         DescribeSize(other), speedup->ratio);
  }
  return "Keep the job on one host, or get a faster link";
}

std::string Headline(const RunAnalysis& run, const std::optional<Contrast>& loss) {
  if (!loss) return "The network between the hosts is the limit.";
  return fmt::format("{} give {:.2f}x the throughput of {}. The network is the limit.", DescribeSize(run),
                     loss->speedup.ratio, DescribeSize(*loss->reference));
}

void CheckArithmetic(const Study& study, const RunAnalysis& run, const LinkRate& link, const GradientSize& gradients,
                     Findings& out) {
  const std::optional<Contrast> loss = ScalingLoss(study, run);
  const double step = *run.seconds[Phase::kStep];
  const double bytes = RingBytes(gradients.bytes, run.world_size.value_or(2));
  const double ring = TransferSeconds(bytes, link.bits_per_second);
  const double floor = TransferSeconds(gradients.bytes, link.bits_per_second);
  const double lost = loss ? loss->lost_share * step : step;
  if (ring < kSmallestTransferShare * lost || floor > kLargestFloorShare * step) return;
  // With accumulation, the steps that a log counts need not each exchange.
  const bool exchanges_each_step = run.facts.Value(Measure::kAccumulation).value_or(1) <= 1 || loss;
  const Advice offer =
      OfferCompression(run, gradients.bytes, link.bits_per_second, loss ? std::optional(step - lost) : std::nullopt);
  out.Add(&run, exchanges_each_step, Headline(run, loss))
      .Because(fmt::format("{} put {} on the link each step. At {} that takes {}{} the {} step.", gradients.origin,
                           FormatBytes(bytes), FormatBitsPerSecond(link.bits_per_second), FormatSeconds(ring),
                           ring > step ? ", against" : " of", FormatSeconds(step)))
      .Costs(loss ? std::optional(std::min(loss->lost_share, ring / step)) : std::nullopt)
      .Cite(link.source)
      .Cite(gradients.source)
      .Cite(run.timing_source)
      .Fix(fmt::format("{}: on this one even NCCL needs {} a step. Accumulating gradients under no_sync() exchanges "
                       "less often. {}",
                       AdviseOnHardware(study, run), FormatSeconds(floor), offer.text),
           offer.commands);
}

// With all ranks recorded, the transfer can be told from the wait for a late rank.
void CheckReplay(const RunAnalysis& run, const ReplayedRun& replayed, Findings& out) {
  const double gain = replayed.GainOfInstantLink();
  if (gain < kLargeShare) return;
  const double bytes =
      RingBytes(replayed.workload().GradientBytes(), replayed.cluster().ranks) * replayed.cluster().wire_share;
  const double faster = replayed.GainOf([](Workload&, Cluster& cluster) { cluster.seconds_per_byte /= 10; });

  FindingBuilder finding = out.Add(&run, true, "The network between the hosts is the limit.");
  finding
      .Because(fmt::format("The gradients put {} on the link each step, and it carries {}. That takes {} of the {} "
                           "step, on every rank alike.",
                           FormatBytes(bytes), FormatBitsPerSecond(replayed.BitsPerSecond()),
                           FormatSeconds(TransferSeconds(bytes, replayed.BitsPerSecond())),
                           FormatSeconds(*run.seconds[Phase::kStep])))
      .Costs(gain);
  finding.Cite(RecordingsOf(run).front()).Cite(RecordingsOf(run).back());
  std::string advice = fmt::format("A link ten times as fast would make the job {:.1f}x faster.", 1 / (1 - faster));
  if (const double exact = replayed.GainOfFix(Compression::kNone).second; exact >= kSmallestRealSlowdown)
    advice +=
        fmt::format(" On this one, `paceline run --fix` keeps the sums exact and gives {:.2f}x.", 1 / (1 - exact));
  const Advice offer = OfferCompression(run, replayed)
                           .value_or(Advice{"Or exchange less often, by accumulating gradients under no_sync()."});
  finding.Fix(advice + " " + offer.text, offer.commands);
}

// Traces may not name their hosts, and containers may share a name, so the rate has the last word.
void CheckTraces(const RunAnalysis& run, const TracedRun& traced, const MatchedRanks& matched, Findings& out) {
  const double share = matched.exposed_transfer / traced.mean().duration;
  const bool is_latency = matched.bytes > 0 ? matched.bytes < kSmallCollectiveBytes * matched.calls
                                            : matched.transfer < kLongCollectiveSeconds * matched.calls;
  if (share < kLargeShare || is_latency || traced.CouldOverlap()) return;
  const bool is_gloo = traced.first().backend == "gloo";
  const std::optional<GradientSize> gradients = GradientsOf(run);
  std::optional<double> rate = matched.bits_per_second;
  if (!rate && gradients) rate = 8 * RingBytes(gradients->bytes, *run.world_size) / matched.transfer;
  const double slowest_inside = is_gloo || run.hosts == 1 ? kSlowestLoopbackBitsPerSecond : kSlowestBusBitsPerSecond;
  const bool decides = run.SpansHosts() || (rate && *rate < slowest_inside);
  if (!decides && (rate || !is_gloo)) return;

  std::string summary = fmt::format("Once every rank has arrived, the collectives still take {} of the {} step",
                                    FormatSeconds(matched.transfer), FormatSeconds(traced.mean().duration));
  summary += rate ? fmt::format(", at {}.", FormatBitsPerSecond(*rate))
                  : ". The traces have no shapes, which would give the rate.";
  if (decides && run.hosts == 1) summary += " The ranks give one host name, but no path inside a host is this slow.";
  const Advice offer =
      rate && gradients && run.seconds[Phase::kStep]
          ? OfferCompression(run, gradients->bytes, *rate, traced.mean().duration - matched.exposed_transfer)
          : OfferCompression(run);
  out.Add(
         &run, decides,
         decides ? "The network between the hosts is the limit." : "The network between the hosts is the likely limit.")
      .Because(summary)
      .Costs(share)
      .Cite(traced.CiteCollective(0))
      .Cite(traced.CiteCollective(1))
      .Fix("Keep the job on one host, or get a faster link. " + offer.text, offer.commands);
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (const std::optional<TracedRun> traced = TracedRun::Of(run)) {
    if (traced->whole() != nullptr) return CheckTraces(run, *traced, *traced->whole(), out);
    if (traced->LeastExposed() < kLargeShare * traced->mean().duration) return;
  }
  if (!run.SpansHosts() || !run.IsTimed()) return;
  if (const std::optional<ReplayedRun> replayed = ReplayedRun::Of(run)) return CheckReplay(run, *replayed, out);
  // A recording has measured its waits, which no arithmetic may overrule.
  if (!RecordingsOf(run).empty() &&
      run.seconds[Phase::kCommunication] < kLargeShare * run.seconds[Phase::kStep].value_or(0))
    return;
  const std::optional<Contrast> loss = ScalingLoss(study, run);
  if (loss && 1 - loss->lost_share > 0.75) return;
  const std::optional<LinkRate> link = RateBetweenHosts(study, run);
  const std::optional<GradientSize> gradients = GradientsOf(run);
  if (link && gradients && run.seconds[Phase::kStep]) return CheckArithmetic(study, run, *link, *gradients, out);

  AskForLinkRate(study, run, out);
  if (!gradients)
    out.Ask("How large is the model?",
            "Give its trainable parameters, so that their time on the link can be worked out:",
            {"paceline diagnose --params 25M ..."});
  if (!loss || loss->reference->SpansHosts() || 1 - loss->lost_share > kPoorEfficiency || !link ||
      link->bits_per_second > kSlowLinkBitsPerSecond)
    return;
  out.Add(&run, false,
          fmt::format("{} give {:.2f}x the throughput of {}. The network is the likely limit.", DescribeSize(run),
                      loss->speedup.ratio, DescribeSize(*loss->reference)))
      .Because(fmt::format(
          "The loss comes with the second host, and the link carries only {}: {} for every 10M parameters. Without the "
          "model's size and the step time, that is not proof.",
          FormatBitsPerSecond(link->bits_per_second),
          FormatSeconds(TransferSeconds(RingBytes(1e7 * kGradientBytesPerParameter, run.world_size.value_or(2)),
                                        link->bits_per_second))))
      .Costs(loss->lost_share)
      .Cite(link->source)
      .Cite(loss->reference->timing_source)
      .Cite(run.timing_source)
      .Fix(AdviseOnHardware(study, run) + ". " + OfferCompression(run).text, OfferCompression(run).commands);
}

}  // namespace

Check SlowNetworkCheck() {
  return {.explanation = kExplanation, .check_run = CheckRun, .check_probe = CheckProbedLinks};
}

}  // namespace paceline
