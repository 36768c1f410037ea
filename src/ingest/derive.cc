#include "ingest/derive.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "ingest/step_estimate.h"

namespace paceline {
namespace {

std::optional<int> Count(const Fact<Quantity>* fact) {
  return fact != nullptr && fact->value.value >= 1 ? std::optional(ToInt(fact->value.value)) : std::nullopt;
}

// Where another process writes between NCCL's lines, its last figure runs into the host's name: `0.25node1:712:712`.
void UnglueHostNames(Run& run) {
  constexpr int kLowestRarePid = 1000;  // Containers share low ones.
  std::set<std::pair<std::string_view, int>> processes;
  for (const Fact<Event>* event : run.facts.All({EventKind::kNcclActive}))
    processes.emplace(event->scope.host, event->scope.pid);
  std::map<std::string, std::string> names;
  for (const auto& [host, pid] : processes) {
    for (size_t glued = 1; glued < host.size() && (pid >= kLowestRarePid || !IsLetter(host[glued - 1])); ++glued) {
      if (processes.contains({host.substr(glued), pid})) names[std::string(host)] = host.substr(glued);
    }
  }
  if (names.empty()) return;
  for (Scope* scope : run.facts.Scopes()) {
    if (const auto name = names.find(scope->host); name != names.end()) scope->host = name->second;
  }
}

// NCCL names a process by host and pid. Its rank is the one that it has in its largest communicator.
void ResolveRanks(Run& run) {
  std::map<std::pair<std::string, int>, std::pair<int, std::set<int>>> processes;
  for (const Fact<Member>& member : run.facts.Of<Member>()) {
    if (member.scope.pid < 0 || member.scope.rank < 0) continue;
    auto& [size, ranks] = processes[{member.scope.host, member.scope.pid}];
    if (member.value.group_size > size) std::tie(size, ranks) = std::pair(member.value.group_size, std::set<int>());
    if (member.value.group_size == size) ranks.insert(member.scope.rank);
  }
  const bool torchrun_failed = std::ranges::any_of(run.facts.All({EventKind::kRankExited}),
                                                   [](const auto* exit) { return exit->value.subject == "torchrun"; });
  const bool tasks_are_ranks = run.launch() != nullptr
                                   ? IsOneOf(run.launch()->value.launcher, {"srun", "mpirun", "mpiexec"})
                                   : !run.facts.Has(EventKind::kLauncherBanner) && !torchrun_failed;
  std::vector<Scope*> scopes = run.facts.Scopes();
  for (RankSteps& timing : run.series) scopes.push_back(&timing.scope);
  const bool has_own_ranks = std::ranges::any_of(
      scopes, [](const Scope* scope) { return scope->rank >= 0 && scope->task >= 0 && scope->rank != scope->task; });
  for (Scope* scope : scopes) {
    if (scope->rank < 0) {
      const auto process = processes.find({scope->host, scope->pid});
      if (process != processes.end() && process->second.second.size() == 1) {
        scope->rank = *process->second.second.begin();
      } else if (tasks_are_ranks && !has_own_ranks) {
        scope->rank = scope->task;
      }
    }
    if (scope->rank >= 0) run.ranks.insert(scope->rank);
  }
}

// An option `num_nodes` is as often the size of a graph. So many hosts would show in a command or a process group.
const Fact<Quantity>* FindHosts(const Run& run) {
  constexpr double kMostUnseenHosts = 16;
  const Fact<Quantity>* hosts = run.facts.Find(Measure::kHosts);
  if (hosts == nullptr || hosts->basis != Basis::kConfigured || hosts->value.value <= kMostUnseenHosts ||
      !Contains(hosts->source.text, "num_nodes") || Contains(hosts->source.text, "trainer.num_nodes"))
    return hosts;
  const std::optional<double> size = run.announced_size ? *run.announced_size : run.facts.Value(Measure::kWorldSize);
  const bool is_launched = run.launch() != nullptr && run.launch()->value.hosts == hosts->value.value;
  return is_launched || size >= hosts->value.value ? hosts : nullptr;
}

std::optional<int> LaunchedSize(const Run& run) {
  if (const auto size = Count(run.facts.Find(Measure::kWorldSize, Basis::kConfigured))) return size;
  const std::optional<int> per_host = Count(run.facts.Find(Measure::kRanksPerHost));
  const std::optional<int> hosts = Count(FindHosts(run));
  if (!per_host || (!hosts && run.launch() != nullptr && run.launch()->value.on_every_host)) return std::nullopt;
  // Hosts may start different numbers of ranks.
  std::map<int, int> by_host;
  for (const Fact<Launch>& launch : run.facts.Of<Launch>()) {
    if (launch.value.host_index >= 0 && launch.value.ranks_per_host > 0)
      by_host[launch.value.host_index] = launch.value.ranks_per_host;
  }
  double size = 1.0 * *per_host * hosts.value_or(1);
  for (const auto& [index, ranks] : by_host) size += ranks - *per_host;
  return std::max(1, ToInt(size));
}

void DeriveWorldSize(Run& run) {
  int subgroup_size = 0;
  run.announced_size = Count(run.facts.Find(Measure::kWorldSize, Basis::kMeasured));
  for (const Fact<Member>& member : run.facts.Of<Member>()) {
    if (member.value.of_subgroup) {
      subgroup_size = std::max(subgroup_size, member.value.group_size);
    } else if (member.value.group_size > run.announced_size.value_or(0)) {
      run.announced_size = member.value.group_size;
    }
  }
  const std::optional<double> global_batch = run.facts.Value(Measure::kGlobalBatch);
  const Fact<Quantity>* rank_batch = run.facts.Find(Measure::kRankBatch, Basis::kMeasured);
  std::optional<int> by_batch;
  if (global_batch && rank_batch != nullptr && rank_batch->value.value > 0) {
    by_batch = std::max(1, ToInt(*global_batch / rank_batch->value.value /
                                 std::max(1.0, run.facts.Value(Measure::kAccumulation).value_or(1))));
  }
  run.launched_size = LaunchedSize(run);
  if (!run.announced_size && by_batch > 1) run.announced_size = by_batch;

  run.world_size = Count(run.facts.Find(Measure::kWorldSize, Basis::kFlag));
  if (!run.world_size) run.world_size = run.announced_size;
  if (!run.world_size && (run.launched_size || subgroup_size > 0))
    run.world_size = std::max(run.launched_size.value_or(0), subgroup_size);
  if (!run.world_size) run.world_size = Count(run.facts.Find(Measure::kWorldSize));
  if (!run.world_size && (by_batch || run.facts.Has(EventKind::kDistributedOff))) run.world_size = 1;
}

void DeriveHosts(Run& run) {
  run.host_names.clear();

  std::set<std::pair<std::string, int>> processes;
  for (const Fact<Event>* event : run.facts.All({EventKind::kNcclActive})) {
    if (event->scope.host.empty() || event->scope.pid < 0) continue;
    run.host_names.insert(event->scope.host);
    processes.emplace(event->scope.host, event->scope.pid);
  }
  // A container's label and NCCL may have different names for one host, so only one kind is counted.
  std::set<int> located_ranks;
  for (const Fact<Member>& member : run.facts.Of<Member>()) {
    if (member.scope.host.empty() || (!processes.empty() && !run.host_names.contains(member.scope.host))) continue;
    run.host_names.insert(member.scope.host);
    located_ranks.insert(member.scope.rank);
  }
  const int seen = static_cast<int>(run.host_names.size());
  const bool all_located =
      run.world_size && std::max(std::ssize(located_ranks), std::ssize(processes)) >= *run.world_size;
  const Fact<Quantity>* given = FindHosts(run);
  run.hosts = Count(given);
  if (given != nullptr && given->basis == Basis::kFlag) return;
  if (all_located || (!run.is_cut && seen > run.hosts.value_or(1))) run.hosts = seen;
  const bool starts_own_ranks =
      run.launch() != nullptr && run.launch()->value.launcher == "python" && run.launched_size == run.world_size;
  if (!run.hosts && (run.world_size == 1 || (run.world_size && starts_own_ranks))) run.hosts = 1;
}

void DeriveBatch(Run& run) {
  const double accumulation = std::max(1.0, run.facts.Value(Measure::kAccumulation).value_or(1));
  run.global_batch = run.facts.Value(Measure::kGlobalBatch);
  if (!run.global_batch && run.facts.Has(EventKind::kBatchIsGlobal))
    run.global_batch = run.facts.Value(Measure::kBatch);
  const std::optional<double> rank_batch = run.facts.Value(Measure::kRankBatch);
  // With accumulation, a logged step may be a micro-batch or an update. Unless that is known, its batch is not.
  if (!run.global_batch && rank_batch && run.world_size && (accumulation == 1 || run.step_unit != StepUnit::kUnknown))
    run.global_batch = *rank_batch * *run.world_size * accumulation;
}

void DeriveSpeed(Run& run) {
  const RankSteps* main = run.MainSteps();
  if (main != nullptr) {
    run.seconds = main->seconds;
    run.timing_source = main->source;
  }
  run.step_estimate = EstimateStep(run);
  if (run.step_estimate) {
    run.seconds[Phase::kStep] = run.step_estimate->taken.seconds;
    if (!run.timing_source) run.timing_source = run.step_estimate->taken.source;
  }
  // Ranks move in step, but each has its own phases: the run's are the mean over ranks.
  const std::vector<const RankSteps*> ranks = run.StepsByRank();
  for (size_t index = 1; index < kPhaseCount; ++index) {
    const auto phase = static_cast<Phase>(index);
    double sum = 0;
    double count = 0;
    for (const RankSteps* timing : ranks) {
      sum += timing->seconds[phase].value_or(0);
      count += timing->seconds[phase].has_value();
    }
    if (count > 0) run.seconds[phase] = sum / count;
    for (const RankSteps& timing : run.series) {
      if (!run.seconds[phase]) run.seconds[phase] = timing.seconds[phase];
    }
  }
  const auto given = [&](Measure measure, std::optional<double>& value) {
    const Fact<Quantity>* fact = run.facts.Find(measure);
    if (fact == nullptr || !(fact->value.value > 0) || (value && fact->basis != Basis::kFlag)) return;
    value = fact->value.value;
    if (!run.timing_source && measure != Measure::kStepsPerEpoch) run.timing_source = fact->source;
  };
  for (const RankSteps& timing : run.series) {
    // A rate that each rank prints may be its own or the job's.
    if (!run.samples_per_second && ranks.size() <= 1) run.samples_per_second = timing.samples_per_second;
    if (!run.epoch_seconds) run.epoch_seconds = timing.epoch_seconds;
    if (!run.timing_source && (timing.samples_per_second || timing.epoch_seconds)) run.timing_source = timing.source;
  }
  given(Measure::kEpochSeconds, run.epoch_seconds);
  if (!SummaryCountsSkippedSteps(run)) given(Measure::kSamplesPerSecond, run.samples_per_second);
  given(Measure::kStepsPerEpoch, run.steps_per_epoch);

  // The global batch and the announced steps are those of updates.
  const double steps_per_update = run.step_unit == StepUnit::kMicroBatch && !run.facts.Has(EventKind::kBatchIsGlobal)
                                      ? std::max(1.0, run.facts.Value(Measure::kAccumulation).value_or(1))
                                      : 1;
  const std::optional<double> total_steps = run.facts.Value(Measure::kTotalSteps);
  if (total_steps > 0 && !run.facts.Has(EventKind::kFixedIterations)) {
    run.steps_per_epoch =
        *total_steps * steps_per_update / std::max(1.0, run.facts.Value(Measure::kEpochs).value_or(1));
  } else if (main != nullptr && (!main->counts_whole_run || main->clock == StepClock::kBar) && main->total_steps > 0 &&
             !total_steps) {
    // A bar may span all epochs. Runs are compared by it all the same, and `ShowsEpoch` keeps it out of the report.
    run.steps_per_epoch = main->total_steps;
  }
  std::optional<double>& step = run.seconds[Phase::kStep];
  run.timed_by_profile = false;
  for (const Fact<Profile>& profile : run.facts.Of<Profile>()) {
    const ProfileRow* row = profile.value.FindRow("ProfilerStep");
    if (step || row == nullptr || !(profile.value.StepSeconds() > 0)) continue;
    step = profile.value.StepSeconds();
    run.timing_source = row->source;
    run.timed_by_profile = true;
  }
  std::vector<const Trace*> traces = run.Traces();
  std::erase_if(traces, [](const Trace* trace) { return !trace->has_steps; });
  if (!step && !traces.empty()) {
    run.seconds = PhasesOf(MeanStep(traces));
    run.timing_source = run.facts.Of<SharedTrace>()[0].source;
    run.timed_by_profile = true;
  }
  if (!step && run.epoch_seconds && run.steps_per_epoch) step = *run.epoch_seconds / *run.steps_per_epoch;
  if (!step && run.samples_per_second && run.global_batch > 0) step = *run.global_batch / *run.samples_per_second;
  if (step && run.steps_per_epoch && !run.epoch_seconds) run.epoch_seconds = *step * *run.steps_per_epoch;
  if (step && run.global_batch > 0 && !run.samples_per_second)
    run.samples_per_second = *run.global_batch / steps_per_update / *step;
  if (step && !run.step_estimate) {
    const Gauge gauge = run.timed_by_profile ? Gauge::kProfile : Gauge::kDerived;
    run.step_estimate = {{gauge, *step, 0, 0, run.timing_source.value_or(Source())}};
  }
}

}  // namespace

void Derive(Run& run) {
  run.seconds = {};
  run.steps_per_epoch = run.epoch_seconds = run.samples_per_second = std::nullopt;
  run.timing_source.reset();
  UnglueHostNames(run);
  ResolveRanks(run);
  DeriveWorldSize(run);
  DeriveHosts(run);
  MarkOtherWork(run);
  run.step_unit = UnitOfStep(run);
  DeriveBatch(run);
  DeriveSpeed(run);
}

}  // namespace paceline
