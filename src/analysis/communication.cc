#include "analysis/communication.h"

#include <algorithm>

#include "analysis/run_analysis.h"
#include "analysis/split/recorded_groups.h"
#include "base/statistics.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

constexpr double kFitsShare = 0.8;  // Of backward: its first gradients are not ready at once.
constexpr double kMostlyShare = 0.7;
constexpr double kLargeQueueShare = 0.2;
constexpr double kAddsUpTolerance = 0.1;
constexpr double kBackwardShareOfCompute = 2.0 / 3;
// Smaller or shorter collectives are mostly latency.
constexpr double kSmallCollectiveBytes = 64 << 10;
constexpr double kLongCollectiveSeconds = 2e-3;

double SumOf(const PhaseSeconds& seconds, std::initializer_list<Phase> phases) {
  double sum = 0;
  for (const Phase phase : phases) sum += seconds[phase].value_or(0);
  return sum;
}

Communication FromReplay(const RunAnalysis& run, const FittedReplay& replay) {
  const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run);
  const double step = *run.seconds[Phase::kStep];
  const double gradients = replay.workload().GradientBytes();
  const double bytes = RingBytes(gradients, replay.cluster().ranks) * replay.cluster().wire_share;
  Communication found{.step_seconds = step,
                      .exposed_seconds = run.seconds[Phase::kCommunication].value_or(0),
                      .transfer = CollectiveTransfer{.seconds = TransferSeconds(bytes, replay.BitsPerSecond()),
                                                     .lost_share = replay.GainOf(Change::kInstantLink),
                                                     .link_bytes = bytes,
                                                     .bits_per_second = replay.BitsPerSecond(),
                                                     .hosts_are_sure = true},
                      .evidence = {recordings.front()->source, recordings.back()->source}};
  // Smaller buckets help a link that backward could hide. On a slower one they win back little of its cost.
  if (const double gain = replay.GainOf(Change::kSmallBuckets); gain > 0 && gain >= 0.75 * found.transfer->lost_share) {
    found.missed_overlap = {.seconds = gain * step,
                            .backward_seconds = run.seconds[Phase::kBackward],
                            .lost_share = gain,
                            .bucket_megabytes = OverlapBucketBytes(gradients) / (1 << 20)};
  }
  return found;
}

Communication FromSplitRecordings(const RunAnalysis& run) {
  const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run);
  const SplitTraffic& traffic = *run.split_traffic;
  const double step = *run.seconds[Phase::kStep];
  Communication found{.step_seconds = step,
                      .exposed_seconds = run.seconds[Phase::kCommunication].value_or(0),
                      .evidence = {recordings.front()->source, recordings.back()->source}};
  // Without the stages' own times, their waits for each other cannot be told from transfers.
  if (run.parallelism.layout->pipeline > 1 && !run.pipeline) return found;
  const bool links_stages =
      run.pipeline && (!run.SpansHosts() || traffic.Sum(Purpose::kStages, &GroupTraffic::link_bytes) > 0);
  const double seconds = std::min(step, LeastWaitSeconds(run) + (links_stages ? run.pipeline->TransferSeconds() : 0));
  double calls = 0;
  double bytes = 0;
  for (const GroupTraffic& group : traffic.groups) {
    calls += group.calls;
    bytes += group.bytes;
  }
  found.link_bound_seconds = seconds;
  found.transfer = {.seconds = seconds,
                    .lost_share = seconds / step,
                    .is_latency = bytes < kSmallCollectiveBytes * calls && seconds < kLongCollectiveSeconds * calls,
                    .hosts_are_sure = true};
  if (traffic.link_bytes > 0) found.transfer->link_bytes = traffic.link_bytes;
  found.transfer->is_least = std::ranges::any_of(recordings, [&](const Fact<Recording>* rank) {
    return rank->value.total.queued / rank->value.total.count > kLargeQueueShare * seconds;
  });
  // A pipeline hides some of its transfers, so its waits give no rate.
  if (traffic.link_bytes > 0 && seconds > 0 && !run.pipeline && !found.transfer->is_least)
    found.transfer->bits_per_second = 8 * traffic.link_bytes / seconds;
  return found;
}

bool MostlyReduces(const Trace& trace) {
  double reducing = 0;
  double all = 0;
  for (const NameTotal& total : trace.totals) {
    if (total.kind != WorkKind::kCollective) continue;
    all += total.seconds;
    if (total.name == "all_reduce" || total.name == "reduce_scatter") reducing += total.seconds;
  }
  return reducing > kMostlyShare * all;
}

Communication FromTraces(const RunAnalysis& run) {
  const std::vector<Fact<SharedTrace>>& traces = run.facts.Of<SharedTrace>();
  const StepTimes mean = MeanStep(run.Traces());
  const std::optional<MatchedRanks>& matched = run.matched;
  double least = matched ? matched->exposed_transfer : mean[Part::kCommunication];
  for (size_t i = 0; !matched && i < traces.size(); ++i)
    least = std::min(least, traces[i].value->mean[Part::kCommunication]);
  Communication found{mean.duration, mean[Part::kCommunication], least};
  for (size_t i = 0; i < std::min<size_t>(traces.size(), 2); ++i)
    found.evidence.push_back(SourceOfCollectives(traces[i]));

  // A rank that is missing may be the straggler.
  if (matched && std::ssize(traces) == run.world_size) {
    found.transfer = {.seconds = matched->transfer,
                      .lost_share = least / mean.duration,
                      .bits_per_second = matched->bits_per_second,
                      .is_latency = matched->bytes > 0 ? matched->bytes < kSmallCollectiveBytes * matched->calls
                                                       : matched->transfer < kLongCollectiveSeconds * matched->calls,
                      .hosts_are_sure = !run.facts.Of<Recording>().empty(),
                      .is_of_one_step = matched->steps == 1};
    if (!matched->bits_per_second && run.traffic && matched->transfer > 0)
      found.transfer->bits_per_second = 8 * run.traffic->LinkBytes() / matched->transfer;
  }
  const double transfer = matched ? matched->transfer : least + mean.hidden_communication;
  if (traces[0].value->has_steps && MostlyReduces(*traces[0].value) && least > kMostlyShare * transfer &&
      transfer < kFitsShare * mean[Part::kBackward])
    found.missed_overlap = {least, mean[Part::kBackward], least / mean.duration, found.transfer.has_value()};
  return found;
}

Communication FromTimers(const RunAnalysis& run) {
  const PhaseSeconds& seconds = run.seconds;
  const double step = *seconds[Phase::kStep];
  const double others = SumOf(seconds, {Phase::kData, Phase::kForward, Phase::kBackward, Phase::kOptimizer});
  Communication found{step,
                      std::min(*seconds[Phase::kCommunication], step - others - seconds[Phase::kCompute].value_or(0))};
  if (run.timing_source) found.evidence = {*run.timing_source};
  if (const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run); !recordings.empty()) {
    found.link_bound_seconds = seconds[Phase::kCommunication];
    // Without DDP, an all-reduce of the gradients written after backward is the one thing that is sure not to overlap.
    const StepRecord& total = recordings[0]->value.total;
    if (total.exchanges > 0 || total.bytes / total.count < run.facts.Value(Measure::kParameters).value_or(0))
      return found;
  }
  // The rank that waits least shows the exchange itself.
  double exchange = *seconds[Phase::kCommunication];
  for (const RankSteps* rank : run.StepsByRank())
    exchange = std::min(exchange, rank->seconds[Phase::kCommunication].value_or(exchange));
  if (exchange <= seconds[Phase::kBackward] &&
      others + *seconds[Phase::kCommunication] <= (1 + kAddsUpTolerance) * step)
    found.missed_overlap = {exchange, seconds[Phase::kBackward], exchange / step};
  return found;
}

std::optional<Communication> FromTables(const Run& run) {
  std::optional<Communication> worst;
  for (const Fact<Profile>& table : run.facts.Of<Profile>()) {
    const std::optional<RankCosts> costs = CostsOf(table);
    if (!costs || !costs->collectives.source || !costs->device_seconds) continue;
    const Cost& exchange = costs->collectives;
    const double compute = *costs->device_seconds - exchange.seconds;
    Communication own{.step_seconds = costs->step_seconds,
                      .exposed_seconds = std::min(exchange.seconds, costs->step_seconds - compute),
                      .evidence = {*exchange.source, costs->source}};
    // Kernels that overlapped would add up to more than the step. One call a step cannot overlap at all.
    if (exchange.seconds <= kBackwardShareOfCompute * compute &&
        Near(compute + exchange.seconds, costs->step_seconds, kAddsUpTolerance)) {
      own.missed_overlap = {.seconds = exchange.seconds,
                            .lost_share = exchange.seconds / costs->step_seconds,
                            .needs_reason = exchange.calls > 1.5};
    }
    if (!worst || own.exposed_seconds / own.step_seconds > worst->exposed_seconds / worst->step_seconds) worst = own;
  }
  return worst;
}

bool RecordingSeesCollectives(const RunAnalysis& run) {
  return !RecordingsOf(run).empty() && (!run.parallelism.SplitsModel() || run.TimesSplitWaits());
}

}  // namespace

void DropUnseenCommunication(RunAnalysis& run) {
  constexpr double kNegligibleShare = 0.01;  // Such as the all-reduce of a loss.
  if (RecordingsOf(run).empty() || RecordingSeesCollectives(run) ||
      run.seconds[Phase::kCommunication] > kNegligibleShare * run.seconds[Phase::kStep].value_or(0))
    return;
  run.seconds[Phase::kCommunication].reset();
  for (RankSteps& steps : run.series) steps.seconds[Phase::kCommunication].reset();
}

std::optional<Communication> CommunicationOf(const RunAnalysis& run) {
  if (run.replay && run.seconds[Phase::kStep]) return FromReplay(run, *run.replay);
  if (run.TimesSplitWaits() && run.seconds[Phase::kStep]) return FromSplitRecordings(run);
  if (!run.Traces().empty()) {
    // A recording's steps bear no profiler's overhead, so only traces that say more take its place.
    Communication traced = FromTraces(run);
    if (traced.transfer || !RecordingSeesCollectives(run)) return traced;
  }
  if (run.seconds[Phase::kStep] && run.seconds[Phase::kCommunication]) return FromTimers(run);
  return FromTables(run);
}

std::optional<Waiting> WaitingOf(const RunAnalysis& run) {
  constexpr double kSteadyTolerance = 0.15;
  constexpr int kFewestLines = 3;
  constexpr double kUsualExchangeShare = 0.1;  // Inside one host.
  const std::vector<const Trace*> traces = run.Traces();
  if (!traces.empty() && !RecordingSeesCollectives(run)) {
    if (traces[0]->steps.size() < 2 || traces[0]->is_cut || traces[0]->lacks_gpu ||
        std::ssize(traces) != run.world_size)
      return std::nullopt;
    const StepTimes mean = MeanStep(traces);
    return Waiting{mean.duration, 1 - mean.Compute() / mean.duration, 0, "data, copies, the CPU or other ranks"};
  }
  const RankSteps* steps = run.MainSteps();
  if (steps == nullptr || !run.seconds[Phase::kData]) return std::nullopt;
  if (const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run); !recordings.empty()) {
    if (std::ssize(recordings) != run.world_size || !RecordingSeesCollectives(run)) return std::nullopt;
  } else if (steps->lines < kFewestLines || !Near(steps->drift.value_or(1), 1, kSteadyTolerance)) {
    return std::nullopt;  // A log times only some phases, and a drift may hide in the others.
  }
  const double step = *run.seconds[Phase::kStep];
  const double share = SumOf(run.seconds, {Phase::kData, Phase::kCommunication}) / step;
  if (run.seconds[Phase::kCommunication]) return Waiting{step, share, 0, "data or for other ranks"};
  if (run.SpansHosts() || run.parallelism.SplitsModel()) return std::nullopt;
  return Waiting{step, share, kUsualExchangeShare, "data"};
}

}  // namespace paceline
