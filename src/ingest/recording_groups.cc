#include "ingest/recording_groups.h"

#include <algorithm>
#include <map>

#include "ingest/derive.h"

namespace paceline {
namespace {

const Fact<Recording>& RecordingOf(const Run& run) { return run.facts.Of<Recording>()[0]; }

bool BelongsTo(const Run& job, const Fact<Recording>& fact) {
  const Recording& known = RecordingOf(job).value;
  const Recording& added = fact.value;
  // One command may run several jobs in turn, and a restarted job has its ranks again.
  if (job.ranks.contains(fact.scope.rank) || known.group_size != added.group_size) return false;
  if (!known.job.empty() && !added.job.empty()) return known.job == added.job;
  return known.launch == added.launch || (!known.master.empty() && known.master == added.master);
}

}  // namespace

std::vector<Run> GroupRecordings(const std::vector<Run>& segments) {
  std::map<std::string, const Run*> longest;
  for (const Run& segment : segments) {
    const Run*& best = longest[RecordingOf(segment).value.process];
    if (best == nullptr || RecordingOf(segment).source.line > RecordingOf(*best).source.line) best = &segment;
  }
  std::vector<const Run*> kept;
  for (const Run& segment : segments) {
    if (longest[RecordingOf(segment).value.process] == &segment) kept.push_back(&segment);
  }
  // Successive jobs of one command come apart best in the order in which their processes started.
  std::ranges::stable_sort(kept, {}, [](const Run* segment) { return RecordingOf(*segment).scope.pid; });
  std::ranges::stable_sort(kept, {}, [](const Run* segment) { return RecordingOf(*segment).scope.rank; });

  std::vector<Run> jobs;
  for (const Run* segment : kept) {
    const auto job =
        std::ranges::find_if(jobs, [&](const Run& known) { return BelongsTo(known, RecordingOf(*segment)); });
    if (job == jobs.end()) {
      jobs.push_back(*segment);
    } else {
      Merge(*job, *segment);
    }
  }
  return jobs;
}

}  // namespace paceline
