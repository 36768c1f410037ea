#include "ingest/grouping.h"

#include <algorithm>
#include <filesystem>

#include "base/statistics.h"
#include "base/units.h"
#include "ingest/derive.h"
#include "ingest/file_hints.h"
#include "ingest/flight_jobs.h"
#include "ingest/recording_groups.h"
#include "ingest/trace/jobs.h"
#include "ingest/watch_jobs.h"

// A segment is a log (a job's output), a command, a table's row, or settings alone. Logs of one job are joined first.
// Then commands are given to the logs that they could have started, rows to the logs that they sum up, and settings to
// the runs that they describe. What finds no owner is a run of its own.

namespace paceline {
namespace {

using Runs = std::vector<Run>;

constexpr double kSameTimeTolerance = 0.03;

bool IsLog(const Run& run) {
  const Facts& facts = run.facts;
  const auto is_output = [](const Fact<Event>& event) {
    return event.basis == Basis::kMeasured && event.value.kind > EventKind::kEnvironmentHeader;
  };
  return !run.IsTableRow() && (run.Trains() || run.Failed() || !run.series.empty() || !facts.Of<Member>().empty() ||
                               run.announced_size || std::ranges::any_of(facts.Of<Event>(), is_output));
}

template <typename T>
bool Differ(const std::optional<T>& a, const std::optional<T>& b) {
  return a && b && *a != *b;
}

bool VersionsDiffer(const Run& a, const Run& b) {
  return CompareVersions(a.facts.Value(kTorch), b.facts.Value(kTorch)) != 0 ||
         CompareVersions(a.facts.Value(kNccl), b.facts.Value(kNccl)) != 0;
}

bool Contradict(const Run& a, const Run& b) {
  const std::string_view backend = a.facts.Value(kBackend);
  if (!backend.empty() && !b.facts.Value(kBackend).empty() && backend != b.facts.Value(kBackend)) return true;
  return Differ(a.world_size, b.world_size) || Differ(a.hosts, b.hosts) ||
         Differ(a.facts.Value(Measure::kAccumulation), b.facts.Value(Measure::kAccumulation)) ||
         a.facts.Has(EventKind::kBenchmark) != b.facts.Has(EventKind::kBenchmark);
}

template <typename T>
bool Overlap(const std::set<T>& a, const std::set<T>& b) {
  return std::ranges::any_of(b, [&](const T& item) { return a.contains(item); });
}

std::set<int> HostIndices(const Run& run) {
  std::set<int> indices;
  for (const Fact<Launch>& launch : run.facts.Of<Launch>()) {
    if (launch.value.hosts > 1 && launch.value.host_index >= 0) indices.insert(launch.value.host_index);
  }
  return indices;
}

std::set<int> Pids(const Run& run) {
  std::set<int> pids;
  for (const Fact<Event>* event : run.facts.All({EventKind::kNcclActive})) {
    if (event->scope.pid >= 0) pids.insert(event->scope.pid);
  }
  return pids;
}

bool AreOneJob(const Run& a, const Run& b) {
  const std::string& file_a = a.files.back();
  const std::string& file_b = b.files[0];
  if (NamedAsTwoRuns(file_a, file_b)) return false;
  const bool both_train = a.Trains() && b.Trains();
  const bool ranks_overlap = Overlap(a.ranks, b.ranks);
  const bool whole_jobs = a.hosts == 1 && b.hosts == 1 && a.world_size > 1 &&
                          (ranks_overlap || (a.launch() != nullptr && b.launch() != nullptr));
  // Hosts of a job that never started may disagree about anything: that is often why.
  if (NamedAsOneJob(file_a, file_b) && !whole_jobs)
    return !both_train || !(Contradict(a, b) || (ranks_overlap && a.HasGroup() && a.ranks.size() > 1));
  if (Contradict(a, b)) return false;

  const std::set<int> indices_a = HostIndices(a);
  const std::set<int> indices_b = HostIndices(b);
  if (!indices_a.empty() && !indices_b.empty())
    return !Overlap(indices_a, indices_b) && a.launch()->value.script == b.launch()->value.script;
  if (!a.ranks.empty() && !b.ranks.empty() && !ranks_overlap) return true;
  const bool hosts_known = !a.host_names.empty() && !b.host_names.empty();
  if (hosts_known && !Overlap(a.host_names, b.host_names)) return !ranks_overlap && a.hosts != 1 && b.hosts != 1;
  if (hosts_known) return Overlap(Pids(a), Pids(b));

  // Otherwise one must be a mere part, such as a profile beside a log or the error that ends it.
  if ((a.launch() != nullptr && b.launch() != nullptr) || VersionsDiffer(a, b) || (a.label && b.label)) return false;
  if (a.facts.Has(EventKind::kTrainerHeader) && b.facts.Has(EventKind::kTrainerHeader)) return false;
  if (both_train) {
    const bool same_times = a.seconds[Phase::kStep] && b.seconds[Phase::kStep] && file_a != file_b &&
                            Near(*a.seconds[Phase::kStep], *b.seconds[Phase::kStep], 1e-3);
    return same_times ||
           (a.series.empty() != b.series.empty() && a.facts.Of<Profile>().empty() != b.facts.Of<Profile>().empty());
  }
  if (file_a == file_b && (a.Failed() || b.Failed() || b.launch() != nullptr || b.label)) return false;
  return !(a.Trains() && b.Failed() && b.launch() != nullptr) &&
         !(a.Failed() && b.Trains() && (b.launch() != nullptr || ranks_overlap));
}

void Join(Run& run, const Run& part) {
  Merge(run, part);
  run.order = std::min(run.order, part.order);
}

Runs JoinJobs(Runs parts, bool (*are_one_job)(const Run&, const Run&)) {
  Runs jobs;
  for (Run& part : parts) {
    const auto job =
        std::find_if(jobs.rbegin(), jobs.rend(), [&](const Run& known) { return are_one_job(known, part); });
    job == jobs.rend() ? jobs.push_back(std::move(part)) : Join(*job, part);
  }
  return jobs;
}

bool AreOneJobsCommands(const Run& a, const Run& b) {
  const bool is_host_of_job = !HostIndices(a).empty() && !HostIndices(b).empty();
  return is_host_of_job && a.files != b.files && AreOneJob(a, b);
}

// Narrows the candidates to those that lie beside the part in its file, or else are named most like it.
std::vector<Run*> Nearest(const Run& part, std::vector<Run*> candidates) {
  Run* beside = nullptr;
  for (Run* run : candidates) {
    if (run->files[0] == part.files[0] && !run->IsTableRow() &&
        (beside == nullptr || beside->first_line < part.first_line))
      beside = run;
  }
  if (beside != nullptr && part.launch() != nullptr) return {beside};
  const auto affinity = [&](const Run* run) { return NameAffinity(part.files[0], run->files[0]); };
  int best = 0;
  for (const Run* run : candidates) best = std::max(best, affinity(run));
  std::erase_if(candidates, [&](const Run* run) { return affinity(run) < best; });
  return candidates;
}

template <typename Predicate>
std::vector<Run*> Select(Runs& runs, Predicate wanted) {
  std::vector<Run*> selected;
  for (Run& run : runs) {
    if (wanted(run)) selected.push_back(&run);
  }
  return selected;
}

// Returns the commands that started none of the runs.
Runs GiveOutCommands(Runs commands, Runs& runs) {
  Runs left;
  for (Run& command : commands) {
    const bool is_only_pair = commands.size() == 1 && runs.size() == 1 && runs[0].files[0] != command.files[0];
    std::vector<Run*> owners = Nearest(
        command, Select(runs, [&](const Run& run) {
          const bool is_free = run.launch() == nullptr ||
                               (command.facts.Has(EventKind::kBatchScript) && !run.facts.Has(EventKind::kBatchScript));
          return is_free && !NamedAsTwoRuns(command.files[0], run.files[0]) &&
                 (is_only_pair || !Contradict(command, run));
        }));
    if (commands.size() > 1 && owners.size() > 1) owners.resize(1);
    for (Run* owner : owners) Merge(*owner, command);
    if (owners.empty()) left.push_back(std::move(command));
  }
  return left;
}

// A job's traces or dumps go with the recording in their folder, or with the one run that could have written them.
void AddCaptures(Runs jobs, Runs& runs) {
  const auto folder = [](const Run& run) { return std::filesystem::path(run.files[0]).parent_path(); };
  Runs left;
  for (Run& job : jobs) {
    const bool is_trace = !job.Traces().empty();
    const bool is_watch = !job.facts.Of<SharedWatch>().empty();
    std::vector<Run*> owners = Select(runs, [&](const Run& run) {
      const bool is_free = is_trace   ? run.Traces().empty()
                           : is_watch ? run.facts.Of<Recording>().empty() && run.facts.Of<SharedWatch>().empty()
                                      : run.facts.Of<SharedFlightRecord>().empty();
      return is_free && !Differ(run.world_size, job.world_size) && !NamedAsTwoRuns(run.files[0], job.files[0]);
    });
    if (jobs.size() > 1 || owners.size() > 1)
      std::erase_if(owners, [&](const Run* run) { return folder(*run) != folder(job); });
    const bool has_rivals =
        std::ranges::count_if(jobs, [&](const Run& other) { return folder(other) == folder(job); }) > 1;
    owners.size() == 1 && !has_rivals ? Merge(*owners[0], job) : left.push_back(job);
  }
  std::ranges::move(left, std::back_inserter(runs));
}

bool SumsUp(const Run& row, const Run& log) {
  const auto same = [](std::optional<double> a, std::optional<double> b) {
    return a && b && Near(*a, *b, kSameTimeTolerance);
  };
  if (log.IsTableRow() || Contradict(row, log) || VersionsDiffer(row, log)) return false;
  if (!log.IsTimed()) return !log.Failed() && ((row.world_size && log.world_size) || (row.hosts > 1 && log.hosts));
  return same(row.epoch_seconds, log.epoch_seconds) || same(row.seconds[Phase::kStep], log.seconds[Phase::kStep]) ||
         same(row.samples_per_second, log.samples_per_second);
}

void AddRows(Runs rows, Runs& runs) {
  const size_t logs = runs.size();
  // Later rows first: where several fit a log, a table's last is usually the one that the log was posted for.
  std::ranges::reverse(rows);
  for (Run& row : rows) {
    const auto end = runs.begin() + static_cast<ptrdiff_t>(logs);
    const auto log = std::find_if(runs.begin(), end, [&](const Run& run) { return SumsUp(row, run); });
    if (log == end) {
      runs.push_back(std::move(row));
      continue;
    }
    log->label = row.label;
    log->order = row.order;
    Merge(*log, row);
  }
}

void GiveOutSettings(Runs parts, Runs& runs) {
  const auto versions =
      std::ranges::count_if(parts, [](const Run& part) { return part.facts.Find(kTorch) != nullptr; });
  Runs left;
  for (Run& part : parts) {
    const bool has_rivals = versions > 1 && part.facts.Find(kTorch) != nullptr;
    // The hosts of one job may each have their own versions.
    const bool is_of_host = runs.size() == 1 && (runs[0].SpansHosts() || (runs[0].Failed() && runs[0].hosts != 1));
    std::vector<Run*> owners =
        Nearest(part, Select(runs, [&](const Run& run) {
                  const bool torch_differs = CompareVersions(part.facts.Value(kTorch), run.facts.Value(kTorch)) != 0;
                  return !NamedAsTwoRuns(part.files[0], run.files[0]) && (is_of_host || !torch_differs);
                }));
    if (has_rivals && owners.size() > 1 && owners[0]->facts.Find(kTorch) == nullptr) owners.resize(1);
    for (Run* owner : owners) Merge(*owner, part);
    if (owners.empty()) left.push_back(std::move(part));
  }
  const auto describe_one_job = [](const Run& a, const Run& b) {
    const bool both_dumps = (a.facts.Has(EventKind::kTrainerHeader) && b.facts.Has(EventKind::kTrainerHeader)) ||
                            (a.facts.Has(EventKind::kEnvironmentHeader) && b.facts.Has(EventKind::kEnvironmentHeader));
    return NamedAsOneJob(a.files[0], b.files[0]) ||
           (!both_dumps && !VersionsDiffer(a, b) && !NamedAsTwoRuns(a.files[0], b.files[0]));
  };
  for (Run& run : JoinJobs(std::move(left), describe_one_job)) runs.push_back(std::move(run));
}

}  // namespace

std::vector<Run> GroupIntoRuns(std::vector<Run> segments, std::vector<std::string>& decisions) {
  Runs traces;
  Runs dumps;
  Runs recordings;
  Runs watches;
  Runs logs;
  Runs commands;
  Runs rows;
  Runs settings;
  for (size_t i = 0; i < segments.size(); ++i) {
    Run& segment = segments[i];
    segment.order = i;
    if (const bool is_trace = !segment.Traces().empty(); is_trace || !segment.facts.Of<SharedFlightRecord>().empty()) {
      (is_trace ? traces : dumps).push_back(std::move(segment));
      continue;
    }
    if (!segment.facts.Of<SharedWatch>().empty()) {
      watches.push_back(std::move(segment));
      continue;
    }
    const bool is_recorded = !segment.facts.Of<Recording>().empty();
    if (!segment.IsTableRow() && !is_recorded) ApplyFileName(segment);
    Derive(segment);
    if (is_recorded) {
      recordings.push_back(std::move(segment));
      continue;
    }
    Runs& kind = segment.IsTableRow()          ? rows
                 : IsLog(segment)              ? logs
                 : segment.launch() != nullptr ? commands
                                               : settings;
    kind.push_back(std::move(segment));
  }
  Runs runs = GroupRecordings(recordings);
  watches = AddWatches(std::move(watches), runs);
  for (Run& log : JoinJobs(std::move(logs), AreOneJob)) {
    // A job's own output, beside its recording.
    const bool is_output = runs.size() == 1 && !recordings.empty() && !Contradict(runs[0], log) &&
                           !VersionsDiffer(runs[0], log) &&
                           (!log.seconds[Phase::kStep] ||
                            Near(*log.seconds[Phase::kStep], runs[0].seconds[Phase::kStep].value_or(0), 0.15));
    is_output ? Merge(runs[0], log) : runs.push_back(std::move(log));
  }
  AddCaptures(std::move(watches), runs);
  AddCaptures(GroupTraces(std::move(traces), decisions), runs);
  AddCaptures(GroupDumps(std::move(dumps), decisions), runs);
  commands = GiveOutCommands(JoinJobs(std::move(commands), AreOneJobsCommands), runs);
  AddRows(std::move(rows), runs);
  std::ranges::stable_sort(runs, {}, &Run::order);
  for (Run& command : GiveOutCommands(std::move(commands), runs)) runs.push_back(std::move(command));
  GiveOutSettings(std::move(settings), runs);
  std::ranges::stable_sort(runs, {}, &Run::order);
  return runs;
}

}  // namespace paceline
