#include "analysis/network.h"
#include "checks/registry.h"
#include "checks/slows/slow_network_probed.h"
#include "checks/split/cures.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "slow-network",
    .kind = FindingKind::kSlows,
    .title = "The link between the hosts is the limit",
    .detects =
        "The gradients' bytes over the link's rate come near the step time. A ring all-reduce of S bytes among n ranks "
        "sends 2(n-1)/n x S out of each host; no method sends less than S, which is what NCCL_ALGO=Tree sends between "
        "two hosts. A tensor-parallel group that spans hosts counts too. In a probe, also a link that is far slower "
        "than the others.",
    .why = "Every step waits until all gradients have crossed the link, however fast the GPUs are.",
    .fix =
        "Start the job under `paceline run --compress auto`, which is lossy, or `--fix`, which is not. Or keep it on "
        "one host, get a faster link, or exchange less often with gradient accumulation and no_sync.",
    .not_when =
        "One rank's collectives are short, so that it is a straggler and the link is idle; or the run scales well in "
        "spite of "
        "the arithmetic. A model that is sharded across the hosts is sharded-across-hosts.",
};

constexpr double kLargeShare = 0.25;
constexpr double kSmallestTransferShare = 0.5;
// Gradients in half precision or frozen layers can halve the bytes. Beyond that, they go by another road.
constexpr double kLargestFloorShare = 2.2;
constexpr double kLargestRingShare = 1.05;  // Sizes and rates are rounded.
constexpr double kSlowLinkBitsPerSecond = 2.5e9;
// Inside a host, gloo on busy cores and NCCL on one lane of PCIe are still faster than these.
constexpr double kSlowestLoopbackBitsPerSecond = 1.2e9;
constexpr double kSlowestBusBitsPerSecond = 3e9;

std::string AdviseOnHardware(const Study& study, const RunAnalysis& run) {
  for (const RunAnalysis& other : study.PeersOf(run)) {
    const std::optional<Speedup> speedup =
        other.hosts == 1 && other.world_size == run.world_size ? MeasureSpeedup(run, other) : std::nullopt;
    if (speedup)
      return fmt::format("The same {} in one host are {:.1f}x faster. Across hosts, get a faster link",
                         DescribeSize(other), speedup->ratio);
  }
  return "Keep the job on one host, or get a faster link";
}

// Adds the offer of `--compress auto` to the advice, with what it would gain.
void Advise(const RunAnalysis& run, const std::string& advice, const std::optional<CompressionEstimate>& estimate,
            FindingBuilder& finding) {
  if (const std::string placement = AdviseOnPlacement(run); !placement.empty()) {
    finding.Fix(placement);
    return;
  }
  if (!estimate) {
    finding.Fix(advice + (run.parallelism.SplitsModel()
                              ? fmt::format(" `paceline run --compress` does not cover {}.", run.parallelism.name)
                              : " Or exchange less often, by accumulating gradients under no_sync()."));
    return;
  }
  std::string effect = ", and sends as little as a seventh of the bytes";
  if (estimate->link_seconds)
    effect = fmt::format(". At 4 bits it takes {} on the link", FormatSeconds(*estimate->link_seconds));
  if (estimate->step_seconds) {
    effect = fmt::format(". With gradients sent {}, expect a step of about {}, so the job is {:.1f}x faster",
                         Describe(estimate->method), FormatSeconds(*estimate->step_seconds),
                         *run.seconds[Phase::kStep] / *estimate->step_seconds);
  }
  finding.Fix(fmt::format("{} Or compress the exchange, which is lossy but unbiased{}:", advice, effect),
              {RunCommandWith(run, "--compress auto")});
}

std::string Headline(const RunAnalysis& run, bool decides) {
  const std::string_view limit = decides ? "the limit" : "the likely limit";
  const std::optional<Contrast>& loss = run.scaling_loss;
  if (!loss) return fmt::format("The network between the hosts is {}.", limit);
  return fmt::format("{} give {:.2f}x the throughput of {}. The network is {}.", DescribeSize(run), loss->speedup.ratio,
                     DescribeSize(*loss->reference), limit);
}

// Whoever gives a rate is told what came of it.
void AnswerGivenLink(const RunAnalysis& run, const LinkRate& link, const Traffic& traffic, Findings& out) {
  if (link.source.file != "command line") return;
  const double step = *run.seconds[Phase::kStep];
  const double seconds = traffic.SecondsAt(link.bits_per_second);
  const std::string arithmetic = fmt::format("{} need {} at {}", traffic.origin, FormatSeconds(seconds),
                                             FormatBitsPerSecond(link.bits_per_second));
  if (seconds > step) {
    out.Ask(
        fmt::format("Are --link and the model's size right? {}, but a step takes {}.", arithmetic, FormatSeconds(step)),
        "Then fewer bytes are sent, or on a faster link. Give only the trainable parameters with --params, and any "
        "--accumulation.",
        {});
  } else {
    out.AddHarmless(&run, fmt::format("{}, in a step of {}: too little to make the link the limit.", arithmetic,
                                      FormatSeconds(step)))
        .Cite(link.source)
        .Cite(traffic.source);
  }
}

void CheckArithmetic(const Study& study, const RunAnalysis& run, const LinkRate& link, const Traffic& traffic,
                     Findings& out) {
  const std::optional<Contrast>& loss = run.scaling_loss;
  const double step = *run.seconds[Phase::kStep];
  const double ring = traffic.SecondsAt(link.bits_per_second);
  const double floor = traffic.LeastSecondsAt(link.bits_per_second);
  const double lost = loss ? loss->lost_share * step : step;
  if (ring < kSmallestTransferShare * lost || floor > kLargestFloorShare * step)
    return AnswerGivenLink(run, link, traffic, out);
  std::optional<double> measured_share;
  if (run.communication) measured_share = run.communication->exposed_seconds / run.communication->step_seconds;
  if (loss) measured_share = loss->lost_share;
  // A transfer cannot outlast its step, so fewer bytes cross than were worked out, or on a faster link.
  const bool is_refuted = ring > kLargestRingShare * step;
  if (is_refuted) {
    out.Ask(fmt::format("What crosses the link? {} would need {} on it, and a step takes only {}.", traffic.origin,
                        FormatSeconds(ring), FormatSeconds(step)),
            "Gradients may be in half precision, frozen or accumulated, or take another link. A recording counts them:",
            {RecordCommand(run)});
    if (!measured_share) return;
  }
  // The arithmetic rests on the layout; where that is unknown, a measured loss must agree with it. `--params` is the
  // user's word on what is all-reduced. Under accumulation, it also rests on what a step is.
  const bool is_data_parallel =
      run.parallelism.IsDataParallel() || run.facts.Find(Measure::kParameters, Basis::kFlag) != nullptr;
  const bool knows_step =
      run.facts.Value(Measure::kAccumulation).value_or(1) <= 1 || run.step_unit != StepUnit::kUnknown;
  const bool decides = !is_refuted && knows_step && (is_data_parallel || measured_share);
  FindingBuilder finding = out.Add(&run, decides, Headline(run, decides));
  finding
      .Because(fmt::format("{} put {} on the link each step. At {} that takes {}{} the {} step.", traffic.origin,
                           FormatBytes(traffic.LinkBytes()), FormatBitsPerSecond(link.bits_per_second),
                           FormatSeconds(ring),
                           is_refuted    ? ", which cannot be so in"
                           : ring > step ? ", against"
                                         : " of",
                           FormatSeconds(step)))
      .Costs(measured_share ? std::optional(std::min(*measured_share, ring / step)) : std::nullopt)
      .Cite(link.source)
      .Cite(traffic.source)
      .Cite(run.timing_source)
      .AssumesDataParallel(run);
  std::string advice = AdviseOnSockets(study, run, link.bits_per_second);
  if (advice.empty()) {
    advice = fmt::format("{}: on this one {} needs {} a step.", AdviseOnHardware(study, run),
                         UsesNoNccl(run) && !run.UsesGpus() ? "any exact exchange" : "even NCCL", FormatSeconds(floor));
  }
  Advise(run, advice + " Accumulating gradients under no_sync() exchanges less often.",
         EstimateCompression(run, link.bits_per_second, loss ? std::optional(step - lost) : std::nullopt), finding);
}

std::string AdviseByReplay(const RunAnalysis& run) {
  const std::optional<double> faster = run.GainOf(Change::kTenTimesFasterLink);
  if (!faster) return "Keep the job on one host, or get a faster link.";
  std::string advice = fmt::format("A link ten times as fast would make the job {:.1f}x faster.", 1 / (1 - *faster));
  if (const double exact = *run.GainOf(Change::kFix); exact >= kSmallestRealSlowdown)
    advice +=
        fmt::format(" On this one, `paceline run --fix` keeps the sums exact and gives {:.2f}x.", 1 / (1 - exact));
  return advice;
}

void CheckTransfer(const Study& study, const RunAnalysis& run, const Communication& measured, Findings& out) {
  const CollectiveTransfer& transfer = *measured.transfer;
  if (transfer.lost_share < kLargeShare || transfer.is_latency || measured.missed_overlap) return;
  if (transfer.hosts_are_sure && !run.SpansHosts()) return;
  // Containers may share a host name, so the rate has the last word.
  const bool is_gloo = run.facts.Value(kBackend) == "gloo";
  const std::optional<double>& rate = transfer.bits_per_second;
  const double slowest_inside = is_gloo || run.hosts == 1 ? kSlowestLoopbackBitsPerSecond : kSlowestBusBitsPerSecond;
  const bool decides = run.SpansHosts() || (rate && *rate < slowest_inside);
  if (!decides && (rate || !is_gloo)) return;

  std::string summary = fmt::format("Once every rank has arrived, the collectives still take {} of the {} step",
                                    FormatSeconds(transfer.seconds), FormatSeconds(measured.step_seconds));
  summary += rate                  ? fmt::format(", at {}.", FormatBitsPerSecond(*rate))
             : transfer.link_bytes ? ", or more."
                                   : ". Their sizes, and so the rate, are unknown.";
  if (transfer.link_bytes)
    summary += fmt::format(" They put {} on the link each step.", FormatBytes(*transfer.link_bytes));
  if (decides && run.hosts == 1) summary += " The ranks give one host name, but no path inside a host is this slow.";
  FindingBuilder finding = out.Add(&run, decides, Headline(run, decides));
  const std::string on_sockets = AdviseOnSockets(study, run, rate);
  Advise(run, on_sockets.empty() ? AdviseByReplay(run) : on_sockets,
         EstimateCompression(run, rate, (1 - transfer.lost_share) * measured.step_seconds),
         finding.Because(summary).Costs(transfer.lost_share).Cite(measured.evidence));
}

void CheckSplitTraffic(const Study& study, const RunAnalysis& run, const SplitTraffic& traffic, Findings& out) {
  constexpr double kDecidingShare = 0.75;  // Below this, prefetching may hide the transfer.
  constexpr double kLargestShare = 1.1;    // Above this, the bytes take other links too.
  const std::optional<LinkRate> link = RateBetweenHosts(study, run);
  if (!link) return AskForLinkRate(study, run, out);
  const double step = *run.seconds[Phase::kStep];
  const double seconds = TransferSeconds(traffic.link_bytes, link->bits_per_second);
  if (seconds < kSmallestTransferShare * step || seconds > kLargestShare * step) return;
  const bool decides = seconds >= kDecidingShare * step && !traffic.is_assumed;
  const std::string on_sockets = AdviseOnSockets(study, run, link->bits_per_second);
  out.Add(&run, decides, Headline(run, decides))
      .Because(fmt::format("{} put {} on the link each step. At {} that takes {} of the {} step.", traffic.origin,
                           FormatBytes(traffic.link_bytes), FormatBitsPerSecond(link->bits_per_second),
                           FormatSeconds(seconds), FormatSeconds(step)))
      .Cite(link->source)
      .Cite(traffic.source)
      .Cite(run.timing_source)
      .Fix((on_sockets.empty() ? AdviseOnHardware(study, run) + "." : on_sockets) +
           (traffic.groups.empty() ? " If the model fits on one host, shard inside each host and replicate across them."
                                   : " Accumulating gradients under no_sync() exchanges less often."));
}

// A log gives neither the activations' size nor their time, so only a measured loss makes such a group a suspect.
void CheckTensorGroup(const RunAnalysis& run, Findings& out) {
  const std::optional<Contrast>& loss = run.scaling_loss;
  const std::string placement = AdviseOnPlacement(run);
  if (placement.empty() || !loss || loss->reference->SpansHosts() || 1 - loss->lost_share > kPoorEfficiency) return;
  out.Add(&run, false, Headline(run, false))
      .Because(fmt::format("The loss comes with the second host: {}.", DescribePaces(run, *loss)))
      .Costs(loss->lost_share)
      .Cite(run.parallelism.source)
      .Cite(loss->reference->timing_source)
      .Cite(run.timing_source)
      .Fix(placement);
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  const std::optional<Communication>& measured = run.communication;
  if (ShardsAcrossHosts(run)) return;
  if (measured && measured->transfer) return CheckTransfer(study, run, *measured, out);
  // No arithmetic may overrule collectives that were timed.
  if (measured && measured->link_bound_seconds && *measured->link_bound_seconds < kLargeShare * measured->step_seconds)
    return;
  if (!run.SpansHosts() || !run.IsTimed()) return;
  if (run.split_traffic && run.seconds[Phase::kStep]) return CheckSplitTraffic(study, run, *run.split_traffic, out);
  if (run.parallelism.SplitsModel()) return CheckTensorGroup(run, out);
  const std::optional<Contrast>& loss = run.scaling_loss;
  if (loss && 1 - loss->lost_share > 0.75) return;
  const std::optional<LinkRate> link = RateBetweenHosts(study, run);
  if (link && run.traffic && run.seconds[Phase::kStep]) return CheckArithmetic(study, run, *link, *run.traffic, out);

  AskForLinkRate(study, run, out);
  if (!run.traffic)
    out.Ask("How large is the model?",
            "Give its trainable parameters, so that their time on the link can be worked out:",
            {"paceline diagnose --params 25M ..."});
  if (!loss || loss->reference->SpansHosts() || 1 - loss->lost_share > kPoorEfficiency || !link ||
      link->bits_per_second > kSlowLinkBitsPerSecond)
    return;
  FindingBuilder finding = out.Add(&run, false, Headline(run, false));
  finding
      .Because(fmt::format(
          "The loss comes with the second host, and the link carries only {}: {} for every 10M parameters. Without the "
          "model's size and the step time, that is not proof.",
          FormatBitsPerSecond(link->bits_per_second),
          FormatSeconds(Traffic::OfParameters(1e7, run.world_size).SecondsAt(link->bits_per_second))))
      .Costs(loss->lost_share)
      .Cite(link->source)
      .Cite(loss->reference->timing_source)
      .Cite(run.timing_source)
      .AssumesDataParallel(run);
  Advise(run, AdviseOnHardware(study, run) + ".", CompressionEstimate(), finding);
}

}  // namespace

Check SlowNetworkCheck() {
  return {.explanation = kExplanation, .check_run = CheckRun, .check_probe = CheckProbedLinks};
}

}  // namespace paceline
