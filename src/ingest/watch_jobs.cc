#include "ingest/watch_jobs.h"

#include <algorithm>
#include <map>

#include "ingest/derive.h"
#include "model/watch.h"

namespace paceline {
namespace {

const Watch& WatchOf(const Run& run) { return *run.facts.Of<SharedWatch>()[0].value; }

// Hosts whose handshake failed have only the master's address in common.
bool MayBeOneJob(const Run& job, const Watch& watch) {
  const Watch& first = WatchOf(job);
  if (!watch.job.empty() && !first.job.empty()) return watch.job == first.job;
  return watch.master == first.master && std::ranges::all_of(job.facts.Of<SharedWatch>(), [&](const auto& other) {
           return other.value->launch == watch.launch || other.value->ranks[0].rank != watch.ranks[0].rank;
         });
}

// With no recording, only the watchdogs say which ranks the job has.
void AddMembers(Run& job) {
  for (const Fact<SharedWatch>& watch : job.facts.Of<SharedWatch>()) {
    for (const WatchedRank& rank : watch.value->ranks) {
      if (rank.rank < 0) continue;
      job.facts.Of<Member>().push_back(
          {{.group_size = rank.group_size}, {rank.host, rank.pid, rank.rank}, Basis::kMeasured, rank.source});
    }
  }
  Derive(job);
}

}  // namespace

std::vector<Run> AddWatches(std::vector<Run> segments, std::vector<Run>& recorded) {
  std::vector<Run> jobs;
  for (Run& segment : segments) {
    const auto job = std::ranges::find_if(jobs, [&](const Run& known) { return MayBeOneJob(known, WatchOf(segment)); });
    job == jobs.end() ? jobs.push_back(std::move(segment)) : Merge(*job, segment);
  }
  // A restarted job is several runs with the same ids, and the last one is the one that was watched.
  std::map<std::string, Run*> by_id;
  for (Run& run : recorded) {
    for (const Fact<Recording>& recording : run.facts.Of<Recording>())
      by_id["job " + recording.value.job] = by_id["launch " + recording.value.launch] = &run;
  }
  by_id.erase("job ");
  by_id.erase("launch ");
  std::vector<Run> left;
  for (Run& job : jobs) {
    auto owner = by_id.find("job " + WatchOf(job).job);
    for (const Fact<SharedWatch>& watch : job.facts.Of<SharedWatch>()) {
      if (owner == by_id.end()) owner = by_id.find("launch " + watch.value->launch);
    }
    if (owner != by_id.end()) {
      Merge(*owner->second, job);
      continue;
    }
    AddMembers(job);
    left.push_back(std::move(job));
  }
  return left;
}

}  // namespace paceline
