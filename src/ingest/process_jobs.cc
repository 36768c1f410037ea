#include "ingest/process_jobs.h"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "base/pattern.h"
#include "base/statistics.h"
#include "base/text.h"
#include "ingest/joining.h"
#include "model/watch.h"

namespace paceline {
namespace {

constexpr double kSameStepTolerance = 0.5;

// Each is that of the job's first part.
const Fact<Recording>& RecordingOf(const Job& job) { return job.run().facts.Of<Recording>()[0]; }
const Watch& WatchOf(const Job& job) { return *job.run().facts.Of<SharedWatch>()[0].value; }
const Trace& TraceOf(const Job& job) { return *job.run().facts.Of<SharedTrace>()[0].value; }

bool ShareRank(const Job& job, const Job& part) { return Overlap(job.run().ranks, part.run().ranks); }
bool ShareFolder(const Job& job, const Job& part) { return job.first_file().folder == part.first_file().folder; }

constexpr JoinRule kRecordings{
    .keys =
        [](const Job& part) {
          const Recording& own = RecordingOf(part).value;
          return Keys{"job " + own.job, "launch " + own.launch, "master " + own.master};
        },
    // One command may run several jobs in turn, and a restarted job has each rank again.
    .may_join =
        [](const Job& job, const Job& part) {
          const Recording& a = RecordingOf(job).value;
          const Recording& b = RecordingOf(part).value;
          if (ShareRank(job, part) || a.group_size != b.group_size) return false;
          if (!a.job.empty() && !b.job.empty()) return a.job == b.job;
          return a.launch == b.launch || (!a.master.empty() && a.master == b.master);
        },
};

constexpr JoinRule kWatches{
    .keys =
        [](const Job& part) {
          return Keys{"job " + WatchOf(part).job, "master " + WatchOf(part).master};
        },
    .may_join =
        [](const Job& job, const Job& part) {
          const Watch& a = WatchOf(job);
          const Watch& b = WatchOf(part);
          if (!a.job.empty() && !b.job.empty()) return a.job == b.job;
          // Without a handshake, hosts have only the master's address in common, which a second try has too.
          const bool neither_has_ranks = job.run().ranks.empty() && part.run().ranks.empty();
          return a.master == b.master && (a.launch == b.launch || (!neither_has_ranks && !ShareRank(job, part)));
        },
};

// Clocks cannot rule a job out, since those of its hosts may differ by hours. They only break ties.
constexpr JoinRule kTraces{
    .keys =
        [](const Job& part) {
          return Keys{"folder " + part.first_file().folder, fmt::format("size {}", TraceOf(part).world_size)};
        },
    .may_join =
        [](const Job& job, const Job& part) {
          const Trace& a = TraceOf(job);
          const Trace& b = TraceOf(part);
          if (!a.knows_rank || !b.knows_rank || a.world_size != b.world_size || a.backend != b.backend ||
              ShareRank(job, part))
            return false;
          if (!a.has_steps || !b.has_steps) return true;
          const bool share_steps =
              a.steps[0].number <= b.steps.back().number && b.steps[0].number <= a.steps.back().number;
          return share_steps && (a.steps.size() < 2 || b.steps.size() < 2 ||
                                 Near(a.mean.duration, b.mean.duration, kSameStepTolerance));
        },
    .distance =
        [](const Job& job, const Job& part) {
          const auto start = [](const Job& of) { return static_cast<double>(TraceOf(of).start_time); };
          return Distance(!ShareFolder(job, part), std::abs(start(job) - start(part)));
        },
};

// Dumps name no job. Those of one job have the same file name but for its numbers.
constexpr JoinRule kDumps{
    .keys =
        [](const Job& part) {
          static const Pattern digits(R"(\d+)");
          const std::string name = digits.ReplaceAll(BaseName(part.first_file().path), "#");
          return Keys{name, part.first_file().folder + "/" + name};
        },
    .may_join = [](const Job& job, const Job& part) { return !ShareRank(job, part); },
    // The latest job of its folder, or else the first that lacks its rank.
    .distance =
        [](const Job& job, const Job& part) {
          const auto order = static_cast<double>(job.run().order);
          return ShareFolder(job, part) ? Distance(0, -order) : Distance(1, order);
        },
};

// Files of one folder look like one job, so the report says why they are not.
void NoteJobsThatShareAFolder(const Jobs& jobs, std::string_view difference, std::vector<std::string>& decisions) {
  std::map<std::string_view, const Job*> first_in_folder;
  for (const Job& job : jobs) {
    const Job& first = *first_in_folder.try_emplace(job.first_file().folder, &job).first->second;
    if (&first == &job) continue;
    const std::set<int>& ranks = job.run().ranks;
    const bool repeats_rank = !ranks.empty() && first.run().ranks.contains(*ranks.begin());
    decisions.push_back(
        fmt::format("{} and {} are from different runs: {}.", first.first_file().path, job.first_file().path,
                    repeats_rank ? fmt::format("each run has a rank {}", *ranks.begin()) : std::string(difference)));
  }
}

}  // namespace

Jobs JoinRecordings(Jobs recordings) {
  std::map<std::string, Job*> longest;
  for (Job& part : recordings) {
    Job*& best = longest[RecordingOf(part).value.process];
    if (best == nullptr || RecordingOf(part).source.line > RecordingOf(*best).source.line) best = &part;
  }
  Jobs kept;
  kept.reserve(longest.size());
  for (const auto& [process, part] : longest) kept.push_back(std::move(*part));
  // A rank's pids rise from one job of a command to the next, so each goes to the first job that lacks the rank.
  SortBy(kept, [](const Job& part) {
    return std::tuple(RecordingOf(part).scope.rank, RecordingOf(part).scope.pid, part.run().order);
  });
  return JoinParts(std::move(kept), kRecordings);
}

Jobs JoinWatches(Jobs watches) { return JoinParts(std::move(watches), kWatches); }

Jobs JoinTraces(Jobs traces, std::vector<std::string>& decisions) {
  const auto identity = [](const Trace& trace) {
    return std::tuple(trace.rank, trace.process, trace.start_time, trace.events, trace.mean.duration);
  };
  std::map<decltype(identity(Trace())), std::string> originals;
  Jobs kept;
  for (Job& part : traces) {
    const Trace& trace = TraceOf(part);
    if (const auto [original, is_new] = originals.try_emplace(identity(trace), trace.file); is_new) {
      kept.push_back(std::move(part));
    } else {
      decisions.push_back(fmt::format("{} is a duplicate of {}, and was left out.", trace.file, original->second));
    }
  }
  SortBy(kept, [](const Job& part) { return TraceOf(part).rank; });
  Jobs jobs = JoinParts(std::move(kept), kTraces);
  NoteJobsThatShareAFolder(jobs, "their world sizes, backends or steps differ", decisions);
  return jobs;
}

Jobs JoinDumps(Jobs dumps, std::vector<std::string>& decisions) {
  Jobs jobs = JoinParts(std::move(dumps), kDumps);
  NoteJobsThatShareAFolder(jobs, "their names differ in more than numbers", decisions);
  return jobs;
}

}  // namespace paceline
