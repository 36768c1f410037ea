#include "diagnosis/chart_data.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/comparison.h"
#include "analysis/describe.h"
#include "analysis/fitted_replay.h"
#include "analysis/network.h"
#include "analysis/over_time/rank_histories.h"
#include "analysis/planning.h"
#include "base/units.h"
#include "diagnosis/diagnose.h"
#include "simulator/exchange_cost.h"
#include "simulator/step_timeline.h"

namespace paceline {
namespace {

constexpr size_t kMostHistories = 4;
constexpr size_t kMostLanes = 12;
constexpr size_t kMostBucketsInLane = 200;
constexpr int kFewestHostsPredicted = 4;
constexpr double kVisibleShare = 0.005;  // Of a step.

constexpr std::pair<Phase, Activity> kPhases[] = {{Phase::kData, Activity::kData},
                                                  {Phase::kForward, Activity::kForward},
                                                  {Phase::kBackward, Activity::kBackward},
                                                  {Phase::kCompute, Activity::kCompute},
                                                  {Phase::kCommunication, Activity::kCommunication},
                                                  {Phase::kOptimizer, Activity::kOptimizer}};

Activity ActivityOf(Part part) {
  using enum Activity;
  return std::array{kForward, kBackward, kOptimizer, kCommunication, kCopy, kCopy, kCopy, kData, kRest, kRest, kRest}
      [static_cast<size_t>(part)];
}

// Empty unless at least one phase is known.
std::optional<Breakdown> BreakDown(std::string label, const PhaseSeconds& seconds, const Trace* trace) {
  Breakdown breakdown{std::move(label)};
  const auto add = [&](Activity activity, double value) {
    breakdown.seconds[static_cast<size_t>(activity)] += value;
    breakdown.total += value;
  };
  for (size_t part = 0; trace != nullptr && part < kPartCount; ++part)
    add(ActivityOf(static_cast<Part>(part)), trace->mean.parts[part]);
  if (trace == nullptr && seconds[Phase::kStep]) {
    for (const auto& [phase, activity] : kPhases) add(activity, seconds[phase].value_or(0));
    if (breakdown.total > 0) add(Activity::kRest, *seconds.Rest());
  }
  return breakdown.total > 0 ? std::optional(breakdown) : std::nullopt;
}

std::vector<Breakdown> BreakdownsOf(const RunSummary& run, const std::vector<int>& blamed) {
  std::vector<Breakdown> breakdowns;
  for (const RankSummary& rank : run.ranks) {
    std::optional<Breakdown> own =
        BreakDown(fmt::format("rank {}", rank.rank), rank.seconds, run.is_recorded ? nullptr : rank.trace.get());
    if (!own) continue;
    own->is_blamed = std::ranges::binary_search(blamed, rank.rank);
    breakdowns.push_back(std::move(*own));
  }
  if (const std::optional<Breakdown> whole = BreakDown("all ranks", run.seconds, nullptr); whole && breakdowns.empty())
    return {*whole};
  return breakdowns;
}

std::vector<Curve> StepTimesOf(const Study& study, const RunAnalysis& main) {
  std::vector<Curve> curves;
  for (const RunAnalysis& run : study.runs) {
    Curve curve{run.name};
    if (run.MainSteps() != nullptr) {
      for (const Step& step : run.MainSteps()->steps) curve.points.push_back({step.index, step.seconds});
    } else if (!run.Traces().empty() && run.Traces()[0]->has_steps) {
      for (const StepTimes& step : run.Traces()[0]->steps)
        curve.points.push_back({static_cast<double>(step.number), step.duration});
    }
    // The second has the colour that stands out.
    if (curve.points.size() > 2)
      curves.insert(&run == &main && !curves.empty() ? curves.begin() + 1 : curves.end(), std::move(curve));
  }
  curves.resize(std::min(curves.size(), kMostHistories));
  return curves;
}

std::vector<RunSpan> SpansOf(const RunAnalysis& run) {
  if (!run.time) return {};
  const TimeSpent& time = *run.time;
  const RankHistory first = HistoriesOf(run)[0];
  const double start = first.recording->startup_seconds.value_or(0);
  const double idle = first.recording->idle_seconds;
  std::vector<RunSpan> spans = {{Period::kTraining, 0, time.Total()},
                                {Period::kStartup, 0, time.startup_seconds.value_or(0)}};
  double clock = time.Total() - idle;
  const auto add_after_steps = [&](Period period, double total, EpisodeKind kind) {
    spans.push_back({period, clock, total - run.episodes->Of(kind).seconds});
    clock += spans.back().seconds;
  };
  add_after_steps(Period::kEvaluation, time.evaluation_seconds, EpisodeKind::kEvaluation);
  add_after_steps(Period::kCheckpoint, time.checkpoint_seconds, EpisodeKind::kCheckpoint);
  add_after_steps(Period::kStall, time.stall_seconds, EpisodeKind::kStall);
  spans.push_back({Period::kShutdown, clock, time.shutdown_seconds});
  const Episode* later = nullptr;
  for (auto episode = run.episodes->latest.rbegin(); episode != run.episodes->latest.rend(); later = &*episode++) {
    if (episode->kind == EpisodeKind::kEpochStart) continue;
    const Period period =
        std::array{Period::kCheckpoint, Period::kEvaluation, Period::kStall}[static_cast<size_t>(episode->kind)];
    const double rest_of_step =
        episode->usual_seconds + (later != nullptr && later->step == episode->step ? later->seconds : 0);
    spans.push_back(
        {period, start + episode->end_seconds - rest_of_step - episode->seconds, episode->seconds, episode->step + 1});
  }
  std::erase_if(spans, [](const RunSpan& span) { return span.seconds < 1e-6; });
  return spans;
}

std::vector<Curve> MemoryOf(const RunAnalysis& run) {
  if (!run.memory_growth) return {};
  std::vector<Curve> curves;
  for (const Fact<Recording>& recording : run.facts.Of<Recording>()) {
    const std::vector<int>& ranks = run.memory_growth->ranks;
    if (curves.size() == kMostHistories || (!ranks.empty() && std::ranges::count(ranks, recording.scope.rank) == 0))
      continue;
    Curve& curve = curves.emplace_back(Curve{fmt::format("rank {}", recording.scope.rank)});
    for (const ProcessStatus& status : recording.value.statuses) {
      if (status.steps > 0)
        curve.points.push_back(
            {status.steps, run.memory_growth->is_on_device ? status.device_bytes : status.host_bytes});
    }
  }
  return curves;
}

void AddPredicted(const RunAnalysis& known, Plan plan, ChartData& charts) {
  const int most_hosts = std::max(kFewestHostsPredicted, plan.hosts);
  const std::string link = FormatBitsPerSecond(plan.bits_per_second);
  for (const Compression compression :
       {Compression::kNone, plan.compression == Compression::kNone ? Compression::kAuto : plan.compression}) {
    plan.compression = compression;
    plan.fixes = compression != Compression::kNone;
    Curve curve{compression == Compression::kNone ? "predicted at " + link : "with --compress " + NameOf(compression),
                {},
                true};
    for (int hosts = 1;; hosts = std::min(most_hosts, hosts < kFewestHostsPredicted ? hosts + 1 : 2 * hosts)) {
      plan.hosts = hosts;
      const Forecast forecast = ForecastFor(known, plan);
      if (forecast.withheld) return;
      curve.points.push_back({1.0 * hosts * plan.ranks_per_host, *forecast.predictions[0].speedup});
      charts.baseline_ranks = forecast.known_ranks;
      if (hosts == most_hosts) break;
    }
    charts.scaling.push_back(std::move(curve));
  }
}

void AddScaling(const Study& study, const Report& report, const RunAnalysis& main, ChartData& charts) {
  const RunAnalysis* known = RunToPlanFrom(study);
  if (report.forecast) {
    const Prediction& asked = report.forecast->predictions[0];
    if (asked.bits_per_second > 0 && known != nullptr)
      AddPredicted(*known, {asked.hosts, asked.ranks_per_host, asked.bits_per_second, asked.backend, asked.compression},
                   charts);
    return;
  }
  const RunAnalysis& baseline = study.comparisons.empty() ? main : study.runs[study.comparisons[0].baseline];
  if (!baseline.world_size) return;
  const double ranks = charts.baseline_ranks = *baseline.world_size;
  std::array<Curve, 2> measured = {Curve{"measured on one host"}, Curve{"measured across hosts"}};
  bool sizes_differ = false;
  measured[baseline.SpansHosts() ? 1 : 0].points.push_back({ranks, 1});
  for (const Comparison& comparison : study.comparisons) {
    const RunAnalysis& other = study.runs[comparison.other];
    if (!comparison.speedup || !other.world_size) continue;
    measured[other.SpansHosts() ? 1 : 0].points.push_back({1.0 * *other.world_size, *comparison.speedup});
    sizes_differ |= other.world_size != baseline.world_size;
  }
  if (!sizes_differ) return;
  if (measured[1].points.empty()) measured[0].label = "measured";
  for (Curve& curve : measured) {
    if (!curve.points.empty()) charts.scaling.push_back(std::move(curve));
  }
  const bool is_replayed = main.SpansHosts() && main.replay;
  const std::optional<LinkRate> link = RateBetweenHosts(study, main);
  // A table may time only the baseline's epochs. With the same batch on each rank, its step follows from another's.
  RunAnalysis known_run = baseline;
  if (!baseline.seconds[Phase::kStep] && main.seconds[Phase::kStep]) {
    if (const std::optional<Speedup> speedup = MeasureSpeedup(baseline, main); speedup && speedup->efficiency)
      known_run.seconds[Phase::kStep] = *main.seconds[Phase::kStep] * *speedup->efficiency;
  }
  if ((!link && !is_replayed) || !known_run.seconds[Phase::kStep] || baseline.SpansHosts() ||
      (RecordingsOf(baseline).empty() && !baseline.traffic))
    return;
  AddPredicted(known_run,
               {.hosts = main.hosts.value_or(1),
                .ranks_per_host = std::max(1, main.world_size.value_or(1) / main.hosts.value_or(1)),
                .bits_per_second = (link ? link->bits_per_second : main.replay->BitsPerSecond()) / EthernetGoodput(1),
                .backend = main.facts.Value(kBackend) == "gloo" ? "gloo" : "nccl"},
               charts);
}

std::optional<Waterfall> WaterfallOf(const Study& study, const RunAnalysis& main) {
  if (study.comparisons.empty()) return std::nullopt;
  const auto own = std::ranges::find(study.comparisons, study.IndexOf(main), &Comparison::other);
  const Comparison& comparison = own == study.comparisons.end() ? study.comparisons[0] : *own;
  const RunAnalysis& before = study.runs[comparison.baseline];
  const RunAnalysis& after = study.runs[comparison.other];
  Waterfall waterfall{before.name, after.name, before.seconds[Phase::kStep].value_or(0),
                      after.seconds[Phase::kStep].value_or(0)};
  if (const std::optional<TraceChanges>& changes = comparison.changes) {
    waterfall.baseline_seconds = changes->steps[0].duration;
    waterfall.other_seconds = changes->steps[1].duration;
    for (size_t part = 0; part < kPartCount; ++part)
      waterfall.changes.emplace_back(Describe(static_cast<Part>(part)),
                                     changes->steps[1].parts[part] - changes->steps[0].parts[part]);
  } else {
    for (const auto& [phase, activity] : kPhases) {
      if (before.seconds[phase] && after.seconds[phase])
        waterfall.changes.emplace_back(NameOf(phase), *after.seconds[phase] - *before.seconds[phase]);
    }
  }
  if (!(waterfall.baseline_seconds > 0 && waterfall.other_seconds > 0)) return std::nullopt;
  const double visible = kVisibleShare * std::max(waterfall.baseline_seconds, waterfall.other_seconds);
  const bool has_phases = !waterfall.changes.empty();
  std::erase_if(waterfall.changes, [&](const auto& change) { return std::abs(change.second) < visible; });
  std::ranges::stable_sort(waterfall.changes, {}, [](const auto& change) { return -change.second; });
  double rest = waterfall.other_seconds - waterfall.baseline_seconds;
  for (const auto& [name, seconds] : waterfall.changes) rest -= seconds;
  if (std::abs(rest) >= visible) waterfall.changes.emplace_back(has_phases ? "all else" : "not broken down", rest);
  return waterfall;
}

std::optional<StepTimeline> TimelineOfTraces(const RunAnalysis& run) {
  StepTimeline timeline;
  for (const Trace* trace : run.Traces()) {
    if (trace->timeline.empty()) continue;
    Lane& lane = timeline.lanes.emplace_back(Lane{trace->rank, trace->host});
    const double seconds = static_cast<double>(trace->timeline_duration) / 1e9;
    const double slice = seconds / static_cast<double>(trace->timeline.size());
    for (double start = 0; const Part part : trace->timeline) {
      if (lane.spans.empty() || lane.spans.back().activity != ActivityOf(part))
        lane.spans.push_back({ActivityOf(part), start});
      lane.spans.back().seconds += slice;
      start += slice;
    }
    for (const Collective& call : trace->collectives) {
      const double start = static_cast<double>(call.start - trace->timeline_start) / 1e9;
      if (start >= 0 && start < seconds)
        lane.buckets.push_back({.start = start,
                                .seconds = std::min(static_cast<double>(call.duration) / 1e9, seconds - start),
                                .bytes = call.bytes});
    }
    timeline.seconds = std::max(timeline.seconds, seconds);
  }
  return timeline.lanes.empty() ? std::nullopt : std::optional(timeline);
}

// The blamed ranks, and then the first.
void KeepFewLanes(StepTimeline& timeline, const std::vector<int>& blamed) {
  std::vector<Lane>& lanes = timeline.lanes;
  std::ranges::stable_sort(lanes, {}, [&](const Lane& lane) { return !std::ranges::binary_search(blamed, lane.rank); });
  lanes.resize(std::min(lanes.size(), kMostLanes));
  std::ranges::stable_sort(lanes, {}, &Lane::rank);
  for (Lane& lane : lanes) lane.buckets.resize(std::min(lane.buckets.size(), kMostBucketsInLane));
}

}  // namespace

ChartData MakeChartData(const Study& study, const Report& report) {
  ChartData charts;
  if (study.runs.empty()) return charts;
  const bool has_blamed = !report.findings.empty() && !report.findings[0].runs.empty();
  const RunAnalysis& main = has_blamed ? study.runs[report.findings[0].runs[0]] : study.runs.back();
  const std::vector<int> blamed = has_blamed ? report.findings[0].ranks : std::vector<int>();
  AddScaling(study, report, main, charts);
  if (report.forecast) return charts;
  charts.run = main.name;
  charts.breakdowns = BreakdownsOf(Summarize(main), blamed);
  charts.histories = StepTimesOf(study, main);
  charts.spans = SpansOf(main);
  charts.memory = MemoryOf(main);
  charts.waterfall = WaterfallOf(study, main);
  charts.timeline = TypicalStep(RecordingsOf(main), BucketBytesOf(main));
  if (!charts.timeline) charts.timeline = TimelineOfTraces(main);
  if (charts.timeline) KeepFewLanes(*charts.timeline, blamed);
  return charts;
}

}  // namespace paceline
