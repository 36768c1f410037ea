#include "analysis/costs.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/run_analysis.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

using Names = std::initializer_list<std::string_view>;

Cost Sum(const Profile& profile, Names prefixes, double ProfileRow::*time, double steps) {
  Cost part;
  double longest = -1;
  for (const ProfileRow& row : profile.rows) {
    if (!StartsWithAny(row.name, prefixes)) continue;
    part.seconds += row.*time / steps;
    part.calls += row.calls / steps;
    if (row.*time > longest) std::tie(longest, part.source) = std::pair(row.*time, row.source);
  }
  return part;
}

template <typename Predicate>
Cost Sum(const Trace& trace, Predicate wanted) {
  Cost part;
  const NameTotal* largest = nullptr;
  for (const NameTotal& total : trace.totals) {
    if (!wanted(total)) continue;
    part.seconds += total.seconds;
    part.calls += total.calls;
    if (largest == nullptr || total.seconds > largest->seconds) largest = &total;
  }
  if (largest != nullptr) part.source = SourceOf(trace, *largest);
  return part;
}

// Leaves the part with those that are not known to be large, and with their share of the exposed time.
void KeepSmallCollectives(const Trace& trace, double exposed, Cost& part) {
  constexpr double kLargeBytes = 4 << 20;
  double small_seconds = 0;
  part.calls = 0;
  for (const Collective& collective : trace.collectives) {
    if (collective.bytes >= kLargeBytes) continue;
    part.calls += 1.0 / static_cast<double>(trace.steps.size());
    small_seconds += static_cast<double>(collective.duration) / 1e9 / static_cast<double>(trace.steps.size());
  }
  part.seconds = part.seconds > 0 ? exposed * small_seconds / part.seconds : 0;
}

// A table shows the same work at several levels, such as an operator and its kernel, so only one level may count.
Cost FirstPresent(std::initializer_list<Cost> levels) {
  const auto* level = std::ranges::find_if(levels, [](const Cost& part) { return part.seconds > 0; });
  return level == levels.end() ? Cost() : *level;
}

// A trace knows more: its costs are only the time that nothing hides. `most_exposed` is what other ranks allow.
RankCosts CostsOf(const Fact<SharedTrace>& fact, double most_exposed) {
  const Trace& trace = *fact.value;
  const StepTimes& mean = trace.mean;
  RankCosts costs{.source = fact.source,
                  .rank = trace.knows_rank ? trace.rank : -1,
                  .may_be_start_up = !trace.has_steps,
                  .step_seconds = mean.duration,
                  .kernel_seconds = mean.Compute()};
  // Past a cut, a GPU may only seem idle.
  if (trace.gpu && !trace.is_cut) costs.device_seconds = mean.duration - mean.Idle();
  costs.launches = Sum(trace, [](const NameTotal& total) { return total.kind == WorkKind::kKernel; });
  costs.idle_launching_seconds = mean[Part::kLaunching];
  if (trace.pinned_bytes_per_second > 0) costs.pinned_bytes_per_second = trace.pinned_bytes_per_second;
  costs.bus_seconds = mean.Copies() + mean[Part::kCommunication];
  costs.copies =
      Sum(trace, [](const NameTotal& total) { return total.kind == WorkKind::kCopy && Contains(total.name, "host"); });
  costs.copies.seconds = mean.Sum(Part::kCopyToDevice, Part::kCopyToHost);
  if (!trace.has_steps) return costs;

  costs.step = fact.source;
  // An .item() is counted by the wait inside it, which one on a CPU tensor does not have.
  costs.host_reads =
      Sum(trace, [](const NameTotal& total) { return total.kind == WorkKind::kSync && total.name != "aten::item"; });
  costs.collectives = Sum(trace, [](const NameTotal& total) { return total.kind == WorkKind::kCollective; });
  const double exposed = std::min(most_exposed, mean[Part::kCommunication]);
  KeepSmallCollectives(trace, exposed, costs.collectives);
  // Its calls also wait for the kernels before them, which is no loss.
  costs.sync_batch_norm = Sum(trace, [](const NameTotal& total) { return total.name.starts_with("SyncBatchNorm"); });
  costs.sync_batch_norm.calls = trace.norm_calls;
  costs.sync_batch_norm.seconds = std::min(trace.norm_seconds, exposed + mean[Part::kAfterSync]);
  return costs;
}

// The rank that waits least in a kind of collective shows its own cost.
RankCosts LeastCostsOf(const std::vector<const Fact<Recording>*>& recordings) {
  const auto least = [&](double StepRecord::*seconds, double StepRecord::*calls) {
    const Fact<Recording>* rank = std::ranges::min(
        recordings, {}, [&](const Fact<Recording>* own) { return own->value.total.*seconds / own->value.total.wall; });
    const StepRecord& total = rank->value.total;
    return Cost{total.*seconds / total.count, total.*calls / total.count, rank->source};
  };
  return {.source = recordings[0]->source,
          .step_seconds = recordings[0]->value.total.wall / recordings[0]->value.total.count,
          .collectives = least(&StepRecord::collectives, &StepRecord::calls),
          .sync_batch_norm = least(&StepRecord::norm, &StepRecord::norm_calls)};
}

}  // namespace

std::optional<RankCosts> CostsOf(const Fact<Profile>& fact) {
  const Profile& profile = fact.value;
  RankCosts costs{.source = fact.source, .rank = fact.scope.rank, .step_seconds = profile.StepSeconds()};
  if (const ProfileRow* step_row = profile.FindRow("ProfilerStep")) costs.step = step_row->source;
  const double steps = profile.Steps();
  if (costs.step_seconds <= 0) return std::nullopt;
  if (profile.device_seconds) costs.device_seconds = *profile.device_seconds / steps;

  const auto on_cpu = [&](Names names) { return Sum(profile, names, &ProfileRow::cpu_seconds, steps); };
  const auto on_device = [&](Names names) { return Sum(profile, names, &ProfileRow::device_seconds, steps); };
  costs.collectives = FirstPresent({on_device({"ncclKernel", "ncclDevKernel", "ncclAll", "void nccl"}),
                                    on_device({"nccl:"}), on_device({"record_param_comms"}), on_cpu({"gloo:"})});
  costs.copies = on_device({"Memcpy HtoD", "Memcpy DtoH"});
  costs.host_reads = FirstPresent({on_cpu({"cudaStreamSynchronize", "cudaDeviceSynchronize"}),
                                   on_cpu({"aten::item", "aten::nonzero"}), on_cpu({"aten::_local_scalar_dense"})});
  costs.launches = on_cpu({"cudaLaunchKernel", "cuLaunchKernel"});
  costs.data = on_cpu({"enumerate(DataLoader)"});
  costs.sync_batch_norm = FirstPresent({on_cpu({"SyncBatchNorm"}), on_cpu({"aten::batch_norm_gather_stats"})});
  costs.kernel_seconds = costs.device_seconds.value_or(0) - costs.collectives.seconds - costs.copies.seconds;
  return costs;
}

std::vector<RankCosts> CostsOf(const RunAnalysis& run) {
  std::vector<RankCosts> ranks;
  if (const auto recordings = RecordingsOf(run); !recordings.empty() && recordings[0]->value.total.wall > 0)
    ranks.push_back(LeastCostsOf(recordings));
  for (const Fact<Profile>& table : run.facts.Of<Profile>()) {
    if (std::optional<RankCosts> costs = CostsOf(table)) ranks.push_back(std::move(*costs));
  }
  for (const Fact<SharedTrace>& trace : run.facts.Of<SharedTrace>())
    ranks.push_back(CostsOf(trace, run.matched ? run.matched->exposed_transfer : trace.value->mean.duration));
  const double unprofiled = run.timed_by_profile ? HUGE_VAL : run.seconds[Phase::kStep].value_or(HUGE_VAL);
  for (RankCosts& rank : ranks) {
    if (rank.device_seconds) rank.busy_share = *rank.device_seconds / std::min(rank.step_seconds, unprofiled);
  }
  return ranks;
}

std::vector<DataWait> DataWaitsOf(const RunAnalysis& run) {
  std::vector<DataWait> waits;
  // A trace tells a wait that idles the GPU from one during which it still has work. So does a recording, in more
  // steps.
  if (const std::vector<const Trace*> traces = run.Traces();
      !traces.empty() && traces[0]->has_steps && MeanStep(traces).in_loader > 0 && RecordingsOf(run).empty()) {
    for (const Trace* trace : traces) {
      waits.push_back(
          {trace->rank, trace->mean[Part::kData], trace->mean.duration,
           Source{trace->file, 0, fmt::format("DataLoader: {} a step", FormatSeconds(trace->mean.in_loader))}});
    }
    return waits;
  }
  const std::optional<double> step = run.seconds[Phase::kStep];
  for (const RankSteps* rank : run.StepsByRank()) {
    if (rank->seconds[Phase::kData] && step)
      waits.push_back({rank->scope.rank, *rank->seconds[Phase::kData], *step, rank->source});
  }
  for (const Fact<Recording>* fact : RecordingsOf(run)) {
    const auto wait = std::ranges::lower_bound(waits, fact->scope.rank, {}, &DataWait::rank);
    const StepRecord& total = fact->value.total;
    if (wait == waits.end() || wait->rank != fact->scope.rank || total.data <= 0) continue;
    wait->first_batch_seconds = wait->seconds * total.first_data / total.data;
    wait->idle_cpus = fact->value.idle_cpus;
  }
  if (waits.empty() && run.seconds[Phase::kData] && step)
    waits.push_back({-1, *run.seconds[Phase::kData], *step, run.timing_source});
  if (!waits.empty()) return waits;
  for (const RankCosts& rank : run.costs) {
    if (rank.data.source) waits.push_back({rank.rank, rank.data.seconds, rank.step_seconds, rank.data.source});
  }
  const auto* of_epoch = run.facts.Find(Measure::kEpochDataSeconds);
  if (of_epoch != nullptr && run.epoch_seconds)
    waits.push_back({-1, of_epoch->value.value, *run.epoch_seconds, of_epoch->source});
  return waits;
}

Source SourceOfCollectives(const Fact<SharedTrace>& trace) {
  const std::vector<NameTotal>& totals = trace.value->totals;
  const auto seconds = [](const NameTotal& total) { return total.kind == WorkKind::kCollective ? total.seconds : -1; };
  const auto longest = std::ranges::max_element(totals, {}, seconds);
  return longest == totals.end() || seconds(*longest) < 0 ? trace.source : SourceOf(*trace.value, *longest);
}

Source SourceOf(const Trace& trace, const NameTotal& total) {
  return {trace.file, 0,
          fmt::format("{}: {}, {}{}{}", total.name, FormatCalls(total.calls), FormatSeconds(total.seconds),
                      trace.has_steps ? " a step" : "", total.line.empty() ? "" : ", at " + std::string(total.line))};
}

}  // namespace paceline
