#include "ingest/job.h"

#include <bit>
#include <utility>

#include "base/units.h"
#include "importers/trackers/trackers.h"
#include "ingest/derive.h"

namespace paceline {
namespace {

// Deriving reads every fact. Past this many parts, it is done only when their number has doubled.
constexpr size_t kPartsDerivedSingly = 8;

}  // namespace

Traits::Traits(const Run& run)
    : backend(run.facts.Value(kBackend)),
      torch(run.facts.Value(kTorch)),
      nccl(run.facts.Value(kNccl)),
      accumulation(run.facts.Value(Measure::kAccumulation)),
      trains(run.Trains()),
      failed(run.Failed()),
      has_group(run.HasGroup()),
      spans_hosts(run.SpansHosts()),
      is_benchmark(run.facts.Has(EventKind::kBenchmark)),
      has_batch_script(run.facts.Has(EventKind::kBatchScript)),
      has_trainer_header(run.facts.Has(EventKind::kTrainerHeader)),
      has_environment_header(run.facts.Has(EventKind::kEnvironmentHeader)) {
  const RankSteps* steps = run.MainSteps();
  if (steps == nullptr && !run.series.empty()) steps = run.series.data();
  if (steps != nullptr)
    std::tie(loop, last_step, end_time) = std::tie(steps->name, steps->last_step, steps->last_clock_seconds);
  for (const RankSteps& series : run.series) {
    if (series.name == kWandb || series.name == kTensorBoard)
      std::tie(tracker, tracked_step, tracked_end) = std::tie(series.name, series.last_step, series.last_clock_seconds);
  }
  for (const Fact<Launch>& launch : run.facts.Of<Launch>()) {
    if (launch.value.hosts > 1 && launch.value.host_index >= 0) host_indices.insert(launch.value.host_index);
  }
  for (const Fact<Event>* event : run.facts.All({EventKind::kNcclActive})) {
    if (event->scope.pid >= 0) pids.insert(event->scope.pid);
  }
}

void Traits::Merge(const Traits& part) {
  for (const auto text : {&Traits::backend, &Traits::torch, &Traits::nccl}) {
    if ((this->*text).empty()) this->*text = part.*text;
  }
  if (!accumulation) accumulation = part.accumulation;
  host_indices.insert(part.host_indices.begin(), part.host_indices.end());
  pids.insert(part.pids.begin(), part.pids.end());
  for (const auto flag :
       {&Traits::trains, &Traits::failed, &Traits::has_group, &Traits::spans_hosts, &Traits::is_benchmark,
        &Traits::has_batch_script, &Traits::has_trainer_header, &Traits::has_environment_header})
    this->*flag |= part.*flag;
}

Job::Job(Run segment)
    : run_(std::move(segment)),
      traits_(run_),
      first_file_(std::make_shared<const FileName>(run_.files[0])),
      last_file_(first_file_) {}

void Job::Merge(const Job& part) {
  const Run& added = part.run_;
  for (const std::string& file : added.files) {
    if (file == run_.files[0] || !later_files_.insert(file).second) continue;
    run_.files.push_back(file);
    last_file_ = part.last_file_;
  }
  if (!run_.label) run_.label = added.label;
  if (!run_.first_collective_call) run_.first_collective_call = added.first_collective_call;
  run_.is_cut |= added.is_cut;
  run_.facts.Append(added.facts);
  run_.series.insert(run_.series.end(), added.series.begin(), added.series.end());
  run_.ranks.insert(added.ranks.begin(), added.ranks.end());
  run_.host_names.insert(added.host_names.begin(), added.host_names.end());
  if (!run_.world_size) run_.world_size = added.world_size;
  traits_.Merge(part.traits_);
  is_stale_ = true;
  if (++parts_ <= kPartsDerivedSingly || std::has_single_bit(parts_)) Refresh();
}

void Job::Join(const Job& part) {
  run_.order = std::min(run_.order, part.run_.order);
  Merge(part);
}

void Job::MergeRow(const Job& row) {
  run_.label = row.run_.label;
  run_.order = row.run_.order;
  Merge(row);
}

void Job::Refresh() {
  if (!std::exchange(is_stale_, false)) return;
  Derive(run_);
  traits_ = Traits(run_);
}

Run Job::Finish() && {
  Refresh();
  return std::move(run_);
}

bool VersionsDiffer(const Job& a, const Job& b) {
  const auto differ = [](const std::string& one, const std::string& other) {
    return one != other && CompareVersions(one, other) != 0;
  };
  return differ(a.traits().torch, b.traits().torch) || differ(a.traits().nccl, b.traits().nccl);
}

bool Contradict(const Job& a, const Job& b) {
  const Traits& left = a.traits();
  const Traits& right = b.traits();
  if (!left.backend.empty() && !right.backend.empty() && left.backend != right.backend) return true;
  return Differ(a.run().world_size, b.run().world_size) || Differ(a.run().hosts, b.run().hosts) ||
         Differ(left.accumulation, right.accumulation) || left.is_benchmark != right.is_benchmark;
}

}  // namespace paceline
