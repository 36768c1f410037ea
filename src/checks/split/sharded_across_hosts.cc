#include "analysis/network.h"
#include "checks/registry.h"
#include "checks/split/cures.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "sharded-across-hosts",
    .kind = FindingKind::kSlows,
    .title = "The model is sharded across hosts",
    .detects =
        "FSDP or ZeRO has the shards of one model on several hosts, and the collectives between those hosts take a "
        "quarter of the step, or their bytes need half of it on the link. With neither known, a job that scales badly "
        "from one host to several is a suspect.",
    .why =
        "FSDP and ZeRO stage 3 gather all weights twice for each micro-batch, frozen ones too. Stages 2 and 3 also "
        "reduce the gradients for each micro-batch. DDP sends only the gradients, and once a step.",
    .fix =
        "Start the job with `paceline run --fix`. Or shard inside each host and replicate across them (HSDP), or use a "
        "lower ZeRO stage or DDP where the model "
        "fits. Fewer and larger micro-batches help too.",
    .not_when = "The shards of each copy stay inside one host, or the ranks wait for a straggler.",
};

constexpr double kLargeShare = 0.25;
constexpr double kSmallestTransferShare = 0.5;  // Of the time that is lost.
constexpr double kDecidingShare = 0.75;         // Below this, prefetching may hide the transfer.
constexpr double kLargestShare = 1.1;           // Above this, fewer bytes cross, or they take other links too.

FindingBuilder Add(const RunAnalysis& run, bool decides, Findings& out) {
  const std::optional<Contrast>& loss = run.scaling_loss;
  const std::string scaling = loss ? fmt::format("{} give {:.2f}x the throughput of {}. ", DescribeSize(run),
                                                 loss->speedup.ratio, DescribeSize(*loss->reference))
                                   : "";
  return out
      .Add(&run, decides,
           fmt::format("{}The model is sharded across the hosts, and their link is the {}limit.", scaling,
                       decides ? "" : "likely "))
      .Formerly("slow-network");
}

// `The recorded collectives put 96 MB on the link each step: 77 MB of weights and 19 MB of gradients.`
std::string DescribeBytes(const SplitTraffic& traffic) {
  const std::string all =
      fmt::format("{} put {} on the link each step", traffic.origin, FormatBytes(traffic.link_bytes));
  if (traffic.groups.empty()) return all + ".";
  return fmt::format("{}: {} of weights and {} of gradients.", all,
                     FormatBytes(traffic.Sum(Purpose::kWeights, &GroupTraffic::link_bytes)),
                     FormatBytes(traffic.Sum(Purpose::kGradients, &GroupTraffic::link_bytes)));
}

void CheckTransfer(const RunAnalysis& run, const Communication& measured, Findings& out) {
  const CollectiveTransfer& transfer = *measured.transfer;
  if (transfer.lost_share < kLargeShare || transfer.is_latency) return;
  const double seconds = transfer.lost_share * measured.step_seconds;
  Add(run, true, out)
      .Because(fmt::format(
          "{} Even the rank that waits least spends {} of the {} step in them{}.",
          run.split_traffic ? DescribeBytes(*run.split_traffic)
                            : fmt::format("The collectives of {} cross between the hosts.", run.parallelism.name),
          FormatSeconds(seconds), FormatSeconds(measured.step_seconds),
          transfer.bits_per_second ? ", which comes to " + FormatBitsPerSecond(*transfer.bits_per_second) : ""))
      .Costs(transfer.lost_share)
      .Cite(measured.evidence)
      .Fix(AdviseOnSharding(run, seconds));
}

// Returns whether the arithmetic has settled the matter, either way.
bool CheckArithmetic(const Study& study, const RunAnalysis& run, const LinkRate& link, Findings& out) {
  const SplitTraffic& traffic = *run.split_traffic;
  const std::optional<Contrast>& loss = run.scaling_loss;
  const double step = *run.seconds[Phase::kStep];
  const double seconds = TransferSeconds(traffic.link_bytes, link.bits_per_second);
  const std::string arithmetic = fmt::format("{} At {} that takes {}", DescribeBytes(traffic),
                                             FormatBitsPerSecond(link.bits_per_second), FormatSeconds(seconds));
  if (seconds > kLargestShare * step) {
    out.Ask(fmt::format("What crosses the link? {}, but a step takes only {}.", arithmetic, FormatSeconds(step)),
            "The weights may stay gathered for backward, or take another link. A recording counts them:",
            {RecordCommand(run)});
    return false;
  }
  const double lost = loss ? loss->lost_share * step : step;
  if (seconds < kSmallestTransferShare * lost) {
    if (traffic.is_assumed || !link.is_measured) return false;
    if (link.source.file == "command line")
      out.AddHarmless(&run, fmt::format("{} of the {} step: too little to make the link the limit.", arithmetic,
                                        FormatSeconds(step)))
          .Cite(link.source)
          .Cite(traffic.source);
    return true;
  }
  const bool decides = loss ? seconds >= kSmallestTransferShare * lost && !loss->reference->SpansHosts()
                            : seconds >= kDecidingShare * step && !traffic.is_assumed;
  const std::string on_sockets = AdviseOnSockets(study, run, link.bits_per_second);
  Add(run, decides, out)
      .Because(fmt::format("{} of the {} step.", arithmetic, FormatSeconds(step)))
      .Costs(loss ? std::optional(std::min(loss->lost_share, seconds / step)) : std::nullopt)
      .Cite(link.source)
      .Cite(traffic.source)
      .Cite(run.parallelism.source)
      .Cite(run.timing_source)
      .Fix(on_sockets + (on_sockets.empty() ? "" : " ") +
           AdviseOnSharding(run, loss ? std::optional(std::min(seconds, lost)) : std::nullopt));
  return true;
}

void CheckScaling(const RunAnalysis& run, const Contrast& loss, Findings& out) {
  if (loss.reference->SpansHosts() || 1 - loss.lost_share > kPoorEfficiency) return;
  Add(run, false, out)
      .Because(fmt::format("The loss comes with the second host: {}. The job uses {}, which sends the model's weights "
                           "and gradients between the hosts in every step. Nothing here shows how long that takes.",
                           DescribePaces(run, loss), run.parallelism.name))
      .Costs(loss.lost_share)
      .Cite(run.parallelism.source)
      .Cite(loss.reference->timing_source)
      .Cite(run.timing_source)
      .Fix(AdviseOnSharding(run, std::nullopt));
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  constexpr double kSmallestLoss = 0.25;
  if (!ShardsAcrossHosts(run) || !run.IsTimed()) return;
  const std::optional<Communication>& measured = run.communication;
  if (measured && measured->transfer) return CheckTransfer(run, *measured, out);
  // A recording on GPUs misses most waits, so only other timers bound the link's share.
  if (measured && measured->link_bound_seconds && RecordingsOf(run).empty() &&
      *measured->link_bound_seconds < kLargeShare * measured->step_seconds)
    return;
  if (run.scaling_loss && run.scaling_loss->lost_share < kSmallestLoss) return;
  const std::optional<LinkRate> link = RateBetweenHosts(study, run);
  if (link && run.split_traffic && run.seconds[Phase::kStep] && CheckArithmetic(study, run, *link, out)) return;
  AskForLinkRate(study, run, out);
  if (!run.split_traffic && run.facts.Find(Measure::kParameters) == nullptr)
    out.Ask("How large is the model?", "Give its parameters, so that their time on the link can be worked out:",
            {"paceline diagnose --params 7B ..."});
  if (run.scaling_loss) CheckScaling(run, *run.scaling_loss, out);
}

}  // namespace

Check ShardedAcrossHostsCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
