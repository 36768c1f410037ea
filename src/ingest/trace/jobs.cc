#include "ingest/trace/jobs.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/statistics.h"
#include "ingest/derive.h"
#include "ingest/file_hints.h"

namespace paceline {
namespace {

constexpr double kSameStepTolerance = 0.5;

const Trace& TraceOf(const Run& run) { return *run.facts.Of<SharedTrace>()[0].value; }
const Trace& LatestOf(const Run& job) { return *job.facts.Of<SharedTrace>().back().value; }

bool IsCopy(const Trace& a, const Trace& b) {
  return a.rank == b.rank && a.process == b.process && a.start_time == b.start_time && a.events == b.events &&
         a.mean.duration == b.mean.duration;
}

// Their clocks are no test: hosts' may differ by hours.
bool MayBeOneJob(const Trace& a, const Trace& b) {
  if (!a.knows_rank || !b.knows_rank || a.world_size != b.world_size || a.backend != b.backend) return false;
  if (!a.has_steps || !b.has_steps) return true;
  const bool share_steps = a.steps[0].number <= b.steps.back().number && b.steps[0].number <= a.steps.back().number;
  return share_steps &&
         (a.steps.size() < 2 || b.steps.size() < 2 || Near(a.mean.duration, b.mean.duration, kSameStepTolerance));
}

// Of several jobs that a trace may belong to, that of its folder, and then the nearest in time.
Run* FindJob(const Trace& trace, std::vector<Run>& jobs) {
  const auto distance = [&](const Run& job) {
    return std::pair(!InOneFolder(TraceOf(job).file, trace.file),
                     std::abs(static_cast<double>(TraceOf(job).start_time) - static_cast<double>(trace.start_time)));
  };
  Run* nearest = nullptr;
  for (Run& job : jobs) {
    if (MayBeOneJob(TraceOf(job), trace) && (nearest == nullptr || distance(job) < distance(*nearest)) &&
        LatestOf(job).rank != trace.rank)
      nearest = &job;
  }
  return nearest;
}

}  // namespace

std::vector<Run> GroupTraces(std::vector<Run> segments, std::vector<std::string>& decisions) {
  // In the order of ranks, so that a job's latest trace is the only one that may have the same rank.
  std::ranges::stable_sort(segments, {}, [](const Run& segment) { return TraceOf(segment).rank; });
  std::vector<Run> jobs;
  for (Run& segment : segments) {
    const Trace& trace = TraceOf(segment);
    const auto original = std::ranges::find_if(jobs, [&](const Run& job) { return IsCopy(LatestOf(job), trace); });
    if (original != jobs.end()) {
      decisions.push_back(
          fmt::format("{} is a duplicate of {}, and was left out.", trace.file, LatestOf(*original).file));
    } else if (Run* job = FindJob(trace, jobs)) {
      job->files.push_back(trace.file);
      job->order = std::min(job->order, segment.order);
      job->facts.Append(segment.facts);
    } else {
      const auto beside =
          std::ranges::find_if(jobs, [&](const Run& known) { return InOneFolder(TraceOf(known).file, trace.file); });
      if (beside != jobs.end()) {
        decisions.push_back(
            fmt::format("{} and {} are {}, so they are of two runs.", LatestOf(*beside).file, trace.file,
                        LatestOf(*beside).rank == trace.rank ? fmt::format("both of rank {}", trace.rank)
                                                             : "unlike in size or steps"));
      }
      jobs.push_back(std::move(segment));
    }
  }
  for (Run& job : jobs) Derive(job);
  return jobs;
}

}  // namespace paceline
