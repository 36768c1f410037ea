#include "analysis/stragglers.h"

#include <algorithm>

#include "analysis/changes.h"
#include "analysis/run_analysis.h"
#include "base/statistics.h"
#include "base/text.h"

// Each source gives every rank's lag behind the typical rank, in as many steps as it can. One rule judges the lags.

namespace paceline {
namespace {

constexpr double kMinLagShare = 0.1;    // Of the step. Below this, ordinary jitter explains the lag.
constexpr double kMinLagFactor = 1.25;  // Over the other ranks' time for the same work.
constexpr double kMostSteps = 0.8;      // Ranks that are late in turn are no stragglers.

using Lags = std::vector<std::vector<double>>;  // By rank, then by step.

// Indices into `lags`, the slowest first.
std::vector<size_t> FindLagging(const Lags& lags, double step_seconds, double least_seconds = 0) {
  const double least = std::max(kMinLagShare * step_seconds, least_seconds);
  std::vector<std::pair<double, size_t>> found;
  for (size_t rank = 0; rank < lags.size(); ++rank) {
    const auto late_steps = std::ranges::count_if(lags[rank], [&](double lag) { return lag > least / 2; });
    if (late_steps > 0 && static_cast<double>(late_steps) >= kMostSteps * static_cast<double>(lags[rank].size()) &&
        Median(lags[rank]) >= least)
      found.emplace_back(-Median(lags[rank]), rank);
  }
  std::ranges::sort(found);
  std::vector<size_t> lagging;
  lagging.reserve(found.size());
  for (const auto& [lag, rank] : found) lagging.push_back(rank);
  return lagging;
}

// With two ranks it is the faster.
double LowerMedian(std::vector<double> values) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// What the traced rank does that the rank which waits longest does not, if that is a good part of its lag.
std::optional<WorkChange> FindLargestWork(const RunAnalysis& run, int rank, double lag) {
  const std::vector<const Trace*> traces = run.Traces();
  const auto own = std::ranges::find(traces, rank, &Trace::rank);
  if (!run.matched || own == traces.end()) return std::nullopt;
  const auto punctual = std::ranges::max_element(run.matched->ranks, {}, &MatchedRanks::Rank::waiting);
  const TraceChanges changes = CompareTraces({{traces[punctual - run.matched->ranks.begin()]}}, {{*own}});
  const WorkChange* work = LargestGrowth(changes);
  return work != nullptr && work->Growth() > lag / 4 ? std::optional(*work) : std::nullopt;
}

// Under DDP a recording has every rank's own work in every step.
std::optional<Stragglers> FromOwnWork(const RunAnalysis& run, const std::vector<const Fact<Recording>*>& recordings,
                                      const Workload& workload) {
  if (workload.cycles.empty() || workload.cycles[0].ranks.size() < 2) return std::nullopt;
  Lags lags(recordings.size());
  std::vector<double> usual_work;
  for (const Cycle& cycle : workload.cycles) {
    std::vector<double> work;
    for (const RankCycle& rank : cycle.ranks) work.push_back(rank.work - rank.data);
    usual_work.push_back(LowerMedian(work));
    for (size_t rank = 0; rank < work.size(); ++rank) lags[rank].push_back(work[rank] - usual_work.back());
  }
  const double usual = Median(usual_work);
  const std::vector<size_t> late = FindLagging(lags, workload.MeanMeasuredSeconds(), (kMinLagFactor - 1) * usual);
  if (late.empty()) return std::nullopt;

  const std::set<size_t> is_late(late.begin(), late.end());
  size_t punctual = 0;
  while (is_late.contains(punctual) && punctual + 1 < recordings.size()) ++punctual;
  const auto keep_pace = [&](Workload& changed, Cluster&) {
    for (Cycle& cycle : changed.cycles) {
      for (const size_t rank : late) cycle.ranks[rank] = cycle.ranks[punctual];
    }
  };
  const Fact<Recording>& slowest = *recordings[late[0]];
  const double lag = Median(lags[late[0]]);
  Stragglers found{.slowest = slowest.scope.rank,
                   .host = slowest.scope.host,
                   .activity = "on its own work",
                   .own_seconds = usual + lag,
                   .usual_seconds = usual,
                   .largest_work = FindLargestWork(run, slowest.scope.rank, lag),
                   .lost_share = run.replay ? run.replay->GainOf(keep_pace) : lag / workload.MeanMeasuredSeconds(),
                   .evidence = {slowest.source, recordings[punctual]->source}};
  for (const size_t rank : late) found.ranks.push_back(recordings[rank]->scope.rank);
  return found;
}

// Where the model is split, a rank is held against those that have the same layers.
std::optional<Stragglers> FromSplitWork(const RunAnalysis& run, const std::vector<const Fact<Recording>*>& recordings) {
  std::vector<Pipeline::Stage> stages = run.pipeline ? run.pipeline->stages : std::vector<Pipeline::Stage>(1);
  for (size_t rank = 0; !run.pipeline && rank < recordings.size(); ++rank)
    stages[0].ranks.push_back(static_cast<int>(rank));
  Lags lags(recordings.size());
  Lags usual(recordings.size());
  for (const Pipeline::Stage& stage : stages) {
    for (const StepRecord& first : recordings[stage.ranks[0]]->value.steps) {
      std::vector<double> work;
      std::vector<double> queued;  // It may have fallen in the rank's work, or in its waits.
      for (const int rank : stage.ranks) {
        if (const StepRecord* own = recordings[rank]->value.FindStep(first.index)) {
          work.push_back(own->OwnWork());
          queued.push_back(own->queued);
        }
      }
      if (work.size() < stage.ranks.size()) continue;
      const double median = LowerMedian(work);
      for (size_t i = 0; i < work.size(); ++i) {
        lags[stage.ranks[i]].push_back(work[i] - queued[i] - median);
        usual[stage.ranks[i]].push_back(median);
      }
    }
  }
  const double step = *run.seconds[Phase::kStep];
  std::vector<size_t> late = FindLagging(lags, step);
  std::erase_if(late, [&](size_t rank) { return Median(lags[rank]) < (kMinLagFactor - 1) * Median(usual[rank]); });
  if (late.empty()) return std::nullopt;
  const Fact<Recording>& slowest = *recordings[late[0]];
  const double lag = Median(lags[late[0]]);
  return Stragglers{.ranks = {late.begin(), late.end()},
                    .slowest = slowest.scope.rank,
                    .host = slowest.scope.host,
                    .activity = "on its own work",
                    .own_seconds = Median(usual[late[0]]) + lag,
                    .usual_seconds = Median(usual[late[0]]),
                    .largest_work = FindLargestWork(run, slowest.scope.rank, lag),
                    .lost_share = lag / step,
                    .evidence = {slowest.source}};
}

std::optional<Stragglers> FromMatchedCollectives(const RunAnalysis& run, const MatchedRanks& matched) {
  // In a single step, a rank may only have started its profiler later.
  if (matched.steps < 2) return std::nullopt;
  Lags lags;
  for (const MatchedRanks::Rank& rank : matched.ranks) lags.push_back(rank.lags);
  std::vector<size_t> late = FindLagging(lags, matched.step_seconds);
  if (late.empty()) return std::nullopt;

  const std::vector<Fact<SharedTrace>>& traces = run.facts.Of<SharedTrace>();
  const std::set<size_t> is_late(late.begin(), late.end());
  StepTimes usual;
  for (size_t part = 0; part < kPartCount; ++part) {
    std::vector<double> punctual;
    for (size_t rank = 0; rank < traces.size(); ++rank) {
      if (!is_late.contains(rank)) punctual.push_back(traces[rank].value->mean.parts[part]);
    }
    usual.parts[part] = Median(punctual);
  }
  // The part in which the rank exceeds the others most.
  const auto part_of = [&](size_t rank) {
    const auto excess = [&](Part part) { return traces[rank].value->mean[part] - usual[part]; };
    Part largest = Part::kOther;
    for (size_t index = 0; index < kPartCount; ++index) {
      const auto part = static_cast<Part>(index);
      if (part != Part::kCommunication && excess(part) > excess(largest)) largest = part;
    }
    return largest;
  };
  // Ranks that wait for their loader count only if no other is late.
  const auto is_loading = [&](size_t rank) { return part_of(rank) == Part::kData; };
  if (!std::ranges::all_of(late, is_loading)) std::erase_if(late, is_loading);

  const Fact<SharedTrace>& slowest = traces[late[0]];
  const Part part = part_of(late[0]);
  const double lag = Median(lags[late[0]]);
  const auto punctual = std::ranges::max_element(matched.ranks, {}, &MatchedRanks::Rank::waiting);
  Stragglers found{
      .slowest = slowest.scope.rank,
      .host = slowest.scope.host,
      .activity = Describe(part),
      .own_seconds = slowest.value->mean[part],
      .usual_seconds = usual[part],
      .largest_work = FindLargestWork(run, slowest.scope.rank, lag),
      .waits_for_data = part == Part::kData,
      .lost_share = lag / MeanStep(run.Traces()).duration,
      .evidence = {SourceOfCollectives(slowest), SourceOfCollectives(traces[punctual - matched.ranks.begin()])}};
  for (const size_t rank : late) found.ranks.push_back(traces[rank].scope.rank);
  return found;
}

struct RankTime {
  int rank;
  double seconds;
  const Source* source;
};

// One typical time for each rank. A straggler has the long time in work, and the short one in waiting.
struct Timer {
  std::string_view activity;
  bool is_waiting;
  std::vector<RankTime> times;
};

std::optional<Stragglers> FromTimer(Timer timer, double step) {
  std::vector<RankTime>& times = timer.times;
  if (times.size() < 2) return std::nullopt;
  const double sign = timer.is_waiting ? -1 : 1;
  std::ranges::stable_sort(times, {}, [&](const RankTime& time) { return sign * time.seconds; });
  const RankTime& usual = times[(times.size() - 1) / 2];
  Lags lags;
  for (const RankTime& time : times) lags.push_back({sign * (time.seconds - usual.seconds)});
  const double worst_lag = lags.back()[0];
  const std::vector<size_t> late =
      FindLagging(lags, step, std::max(worst_lag / 2, usual.seconds * (timer.is_waiting ? 0.5 : kMinLagFactor - 1)));
  if (late.empty()) return std::nullopt;
  Stragglers found{.slowest = times.back().rank,
                   .activity = timer.activity,
                   .own_seconds = times.back().seconds,
                   .usual_seconds = usual.seconds,
                   .lost_share = worst_lag / step,
                   .evidence = {*times.back().source, *usual.source}};
  for (const size_t index : late) found.ranks.push_back(times[index].rank);
  return found;
}

std::optional<Stragglers> FromTimers(const RunAnalysis& run) {
  double step = run.seconds[Phase::kStep].value_or(0);
  std::vector<RankCosts> tables;
  for (const Fact<Profile>& table : run.facts.Of<Profile>()) {
    if (std::optional<RankCosts> costs = CostsOf(table); costs && costs->collectives.source && costs->rank >= 0)
      step = std::max(step, tables.emplace_back(std::move(*costs)).step_seconds);
  }
  if (step == 0) {
    for (const Phase phase : {Phase::kData, Phase::kForward, Phase::kBackward, Phase::kCompute, Phase::kCommunication})
      step += run.seconds[phase].value_or(0);
  }
  if (step == 0) return std::nullopt;

  const std::vector<const RankSteps*> ranks = run.StepsByRank();
  // Waiting for data also shortens a rank's wait for the others, so the two are taken together.
  const auto timer = [&](std::string_view activity, Phase phase, bool is_waiting) {
    Timer own{activity, is_waiting};
    for (const RankSteps* rank : ranks) {
      const PhaseSeconds& seconds = rank->typical_seconds;
      if (!seconds[phase]) continue;
      own.times.push_back(
          {rank->scope.rank, *seconds[phase] + (is_waiting ? seconds[Phase::kData].value_or(0) : 0), &rank->source});
    }
    return own;
  };
  std::vector<Timer> timers = {timer("in forward", Phase::kForward, false), timer("computing", Phase::kCompute, false),
                               timer("in the optimizer", Phase::kOptimizer, false),
                               timer("waiting", Phase::kCommunication, true)};
  const bool times_waits = !timers.back().times.empty();
  timers.push_back({"in collectives", true});
  for (const RankCosts& table : tables)
    timers.back().times.push_back(
        {table.rank, table.collectives.seconds + table.data.seconds, &*table.collectives.source});
  // Under DDP, backward includes the wait for the other ranks, unless that is timed apart.
  if (!times_waits && !run.parallelism.SplitsModel())
    timers.push_back(timer("in backward, where ranks wait for each other", Phase::kBackward, true));
  if (!times_waits && !run.seconds[Phase::kForward] && !run.seconds[Phase::kCompute] && !run.seconds[Phase::kData])
    timers.push_back(timer("on a step", Phase::kStep, false));
  for (Timer& own : timers) {
    if (std::optional<Stragglers> found = FromTimer(std::move(own), step)) return found;
  }
  return std::nullopt;
}

std::optional<Stragglers> FromBestSource(const RunAnalysis& run) {
  // The stages of a pipeline rightly differ in their work, and wait for each other by design.
  const Parallelism& split = run.parallelism;
  if (Contains(split.name, "pipeline") && !run.pipeline) return std::nullopt;
  const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run);
  if (run.TimesSplitWaits() && run.seconds[Phase::kStep]) return FromSplitWork(run, recordings);
  if (!recordings.empty() && recordings[0]->value.total.exchanges > 0 && !split.SplitsModel()) {
    std::optional<Stragglers> found = run.replay ? FromOwnWork(run, recordings, run.replay->workload())
                                                 : FromOwnWork(run, recordings, WorkloadOf(run));
    if (found || !run.matched) return found;
  }
  if (run.matched) return FromMatchedCollectives(run, *run.matched);
  if (split.strategy == Strategy::kModelParallel && !split.layout) return std::nullopt;  // It may be a pipeline.
  // Recorded phases hold the waits in the collectives that the recording does not see.
  if (!recordings.empty() && (recordings[0]->value.total.calls == 0 || split.SplitsModel())) return std::nullopt;
  return FromTimers(run);
}

}  // namespace

std::optional<Stragglers> FindStragglers(const RunAnalysis& run) {
  std::optional<Stragglers> found = FromBestSource(run);
  if (found) std::ranges::sort(found->ranks);
  return found;
}

}  // namespace paceline
