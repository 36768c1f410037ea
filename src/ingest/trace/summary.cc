#include "ingest/trace/summary.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <set>

#include "base/interning.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "ingest/trace/step_parts.h"

namespace paceline {
namespace {

constexpr int64_t kManyEvents = 1'000'000;
constexpr double kFewestKernels = 20;

// The profiler writes one kind of event after another, each mostly in order, so this merges the stretches that are.
void Sort(std::deque<Span>& spans) {
  // Of two that start together, the longer holds the other.
  const auto precedes = [](const Span& a, const Span& b) {
    return a.start != b.start ? a.start < b.start : a.duration > b.duration;
  };
  std::vector<std::deque<Span>::iterator> starts;  // Of stretches, each over twice as long as the next.
  for (auto end = spans.begin(); end != spans.end();) {
    starts.push_back(end);
    end = std::is_sorted_until(end, spans.end(), precedes);
    for (; starts.size() > 1; starts.pop_back()) {
      const auto first = starts[starts.size() - 2];
      const auto middle = starts.back();
      if (end != spans.end() && middle - first > 2 * (end - middle)) break;
      std::inplace_merge(std::upper_bound(first, middle, *middle, precedes), middle,
                         std::lower_bound(middle, end, *(middle - 1), precedes), precedes);
    }
  }
}

void AddCpuCollectives(const StepWindows& steps, const CpuActivity& cpu, NameTotals& totals, Trace& trace) {
  for (const CollectiveCallOnCpu& call : cpu.calls) {
    const int step = steps.IndexAt(call.time.start);
    if (!call.runs_here || step < 0) continue;
    const std::string_view operation = Intern(call.operation.empty() ? "collective" : call.operation);
    trace.collectives.push_back({.operation = std::string(operation),
                                 .bytes = call.payload->bytes,
                                 .start = call.time.start,
                                 .duration = call.time.length(),
                                 .step = steps.numbers[step]});
    totals.Add(totals.Find(WorkKind::kCollective, operation, ""), step, call.time.length(), 1);
  }
  std::ranges::stable_sort(trace.collectives, {}, &Collective::start);
  trace.collectives.shrink_to_fit();
}

void CountPasses(const StepWindows& steps, const CpuActivity& cpu, Trace& trace) {
  const auto count = static_cast<double>(steps.windows.size());
  std::set<ptrdiff_t> forwards_followed;
  for (const int64_t moment : cpu.ddp_exchanges) {
    if (steps.IndexAt(moment) >= 0)
      forwards_followed.insert(std::ranges::upper_bound(cpu.ddp_forwards, moment) - cpu.ddp_forwards.begin());
  }
  trace.exchanges = static_cast<double>(forwards_followed.size()) / count;
  trace.updates = cpu.updates / count;
  trace.norm_calls = cpu.norm_calls / count;

  double reduced = 0;
  for (const Collective& collective : trace.collectives)
    reduced += collective.operation == "all_reduce" ? collective.bytes : 0;
  const auto batches = static_cast<double>(
      std::ranges::count_if(cpu.loader.pieces(), [&](Stretch fetch) { return steps.IndexAt(fetch.start) >= 0; }));
  trace.gradient_bytes = trace.exchanges > 0 && reduced > 0 ? reduced / count / trace.exchanges
                                                            : cpu.gradient_bytes / std::max(count, batches);
}

std::optional<int> RankInName(std::string_view path) {
  static const Pattern rank(R"((?i)(?:rank|worker)[-_ ]?(\d{1,6})\D)");
  return ParseInt(rank.Capture(BaseName(path)));
}

void Identify(const TraceEvents& events, const CpuActivity& cpu, Trace& trace) {
  const TraceHeader& header = events.header;
  const bool is_alone =
      !header.rank && !header.world_size && header.backend.empty() && cpu.calls.empty() && trace.collectives.empty();
  std::optional<int> rank = header.rank;
  if (!rank && !is_alone) rank = RankInName(trace.file);
  trace.rank = rank.value_or(0);
  trace.knows_rank = rank.has_value();
  trace.world_size = is_alone && !events.is_cut ? 1 : header.world_size.value_or(0);
  trace.host = header.host;
  // A group may have one for each kind of device, so what was called is the better witness.
  trace.backend = IsOneOf(header.backend, {"nccl", "gloo"}) ? header.backend : "";
  if (trace.backend.empty() && !cpu.calls.empty())
    trace.backend = std::ranges::all_of(cpu.calls, &CollectiveCallOnCpu::runs_here) ? "gloo" : "nccl";
  trace.lacks_gpu |= !trace.gpu && (trace.backend == "nccl" || (events.is_cut && !header.gpus.empty()));
}

class FactWriter {
 public:
  FactWriter(const Trace& trace, Facts& facts) : trace_(trace), facts_(facts) {}

  template <typename T>
  void Add(T value, std::string text) {
    facts_.Of<T>().push_back({std::move(value),
                              {.host = trace_.host, .rank = trace_.rank},
                              Basis::kMeasured,
                              {trace_.file, 0, std::move(text)}});
  }
  void Set(SettingKind kind, std::string_view key, std::string_view value, std::string_view seen = "") {
    Add(Setting{kind, std::string(key), std::string(value)},
        seen.empty() ? fmt::format("{}: {}", key, value) : std::string(seen));
  }

 private:
  const Trace& trace_;
  Facts& facts_;
};

void AddSetUp(const TraceEvents& events, const CpuActivity& cpu, const DeviceActivity& device, const Trace& trace,
              FactWriter& out) {
  out.Add(Member{.group_size = trace.world_size > 0 ? trace.world_size : -1}, fmt::format("rank {}", trace.rank));
  if (!trace.backend.empty()) out.Set(SettingKind::kOption, kBackend, trace.backend);
  for (const auto& [name, version] : events.header.versions) out.Set(SettingKind::kVersion, name, version);
  const std::vector<std::string>& gpus = events.header.gpus;
  out.Add(Event{trace.gpu || trace.lacks_gpu ? EventKind::kUsesGpu : EventKind::kUsesCpu}, "");
  if (device.index && !gpus.empty())
    out.Set(SettingKind::kHardware, kGpuModel,
            gpus[*device.index >= 0 && *device.index < std::ssize(gpus) ? *device.index : 0]);
  const std::string_view shape = cpu.first_shapes[0];
  if (!shape.empty() && std::ranges::count(cpu.first_shapes, shape) == std::ssize(cpu.first_shapes)) {
    out.Set(SettingKind::kOption, kInputShape, shape);
    out.Add(Quantity{Measure::kBatch, ParseNumber(Before(shape, "x")).value_or(0)}, fmt::format("input of {}", shape));
  }
}

// Options that the trace does not state, but that leave a mark in it.
void AddMarksOfOptions(const CpuActivity& cpu, const DeviceActivity& device, const Trace& trace, FactWriter& out) {
  if (device.long_kernels >= kFewestKernels && device.awaited_kernels > 0.95 * device.long_kernels)
    out.Set(SettingKind::kVariable, "CUDA_LAUNCH_BLOCKING", "1", "each kernel ends before its launch returns");
  if (cpu.backward_nodes > 0 && cpu.nan_checks > cpu.backward_nodes / 2)
    out.Set(SettingKind::kOption, kDetectAnomaly, "true", "aten::isnan follows each node of backward");
  if (cpu.norm_calls > 0) out.Set(SettingKind::kOption, kSyncBatchNorm, "true", "SyncBatchNorm");
  const double exchanges = trace.exchanges * static_cast<double>(trace.steps.size());
  const auto is_map_of_used = [&](const CollectiveCallOnCpu& call) {
    return call.operation == "all_reduce" && call.payload->is_int32 &&
           call.payload->values * exchanges == cpu.gradients;
  };
  if (cpu.gradients > exchanges && std::ranges::any_of(cpu.calls, is_map_of_used))
    out.Set(SettingKind::kOption, kFindUnusedParameters, "true", "an all-reduce of one int for each parameter");
}

}  // namespace

Run SummarizeTrace(TraceEvents events, const std::string& file) {
  for (Track& track : events.tracks) Sort(track.spans);
  std::vector<Meaning> meanings(events.names.size());
  std::ranges::transform(events.names, meanings.begin(), MeaningOf);
  const StepWindows steps = FindSteps(events, meanings);
  NameTotals totals(steps.windows.size());
  CpuActivity cpu = WalkThreads(events, meanings, steps, totals);
  DeviceActivity device = WalkStreams(events, meanings, steps, cpu, totals);

  Trace trace{.file = file,
              .process = steps.thread == nullptr ? 0 : steps.thread->process,
              .start_time = std::clamp<int64_t>(events.header.base_time, 0, int64_t{1} << 62) + steps.windows[0].start,
              .events = events.count,
              .is_cut = events.is_cut,
              .has_steps = steps.are_real,
              .collectives = std::move(device.collectives),
              .pinned_bytes_per_second = device.pinned_bytes_per_second};
  // These are most of the memory. Its small blocks would not serve the long lists that follow.
  trace.lacks_gpu = !device.index && !cpu.launches.empty();
  events.tracks.clear();
  cpu.launches = std::vector<DeviceLaunch>();
  if (events.count > kManyEvents) malloc_trim(0);
  AddCpuCollectives(steps, cpu, totals, trace);
  DivideSteps(steps, cpu, device, trace);
  CountPasses(steps, cpu, trace);
  Identify(events, cpu, trace);
  trace.totals = totals.Means();

  Run segment{.files = {file}};
  const auto shared = std::make_shared<const Trace>(std::move(trace));
  FactWriter out(*shared, segment.facts);
  AddSetUp(events, cpu, device, *shared, out);
  AddMarksOfOptions(cpu, device, *shared, out);
  const std::string length = FormatSeconds(shared->mean.duration);
  out.Add(shared, shared->has_steps
                      ? fmt::format("{} of {}", Plural(static_cast<double>(shared->steps.size()), "step"), length)
                      : length + " with no steps");
  return segment;
}

}  // namespace paceline
