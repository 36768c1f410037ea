#include "ingest/text_jobs.h"

#include <cmath>
#include <utility>

#include "base/pattern.h"
#include "base/statistics.h"
#include "ingest/joining.h"

namespace paceline {
namespace {

bool HasCommand(const Job& job) { return job.run().launch() != nullptr; }

// A trainer writes one run to its console, to a file of metrics and to a summary.
bool AreViewsOfOneRun(const Job& job, const Job& part) {
  constexpr double kSameStepTolerance = 0.12;  // A summary includes warm-up and checkpoints.
  const Traits& first = job.traits();
  const Traits& second = part.traits();
  const std::optional<double> a = job.run().seconds[Phase::kStep];
  const std::optional<double> b = part.run().seconds[Phase::kStep];
  const bool both_count = first.last_step > 0 && second.last_step > 0;
  if ((a && b && !Near(*a, *b, kSameStepTolerance)) || (both_count && !Near(first.last_step, second.last_step, 0.02)))
    return false;
  // Runs that are started together in a sweep also end together, but they print alike.
  if (first.end_time && second.end_time)
    return std::abs(*first.end_time - *second.end_time) < 2 && both_count && first.loop != second.loop;
  const std::string& one = job.first_file().folder;
  const std::string& other = part.first_file().folder;
  const bool differ_in_kind = first.loop != second.loop || a.has_value() != b.has_value();
  return (one.starts_with(other) || other.starts_with(one)) && differ_in_kind && ((a && b) || both_count) &&
         !job.run().label && !part.run().label;
}

// Trackers stamp a step in UTC, as it is logged, and a log stamps it in a time zone, which is whole quarter hours away.
bool TrackerShowsOneRun(const Job& tracked, const Job& other) {
  constexpr double kQuarterHourSeconds = 900;
  constexpr double kSameMomentSeconds = 2;
  constexpr double kSameEpochTolerance = 0.12;
  const Traits& own = tracked.traits();
  const Traits& theirs = other.traits();
  if (own.tracker.empty() || own.tracker == theirs.tracker) return false;
  if (own.tracked_end && theirs.tracked_end)
    return own.tracked_step == theirs.tracked_step &&
           std::abs(*own.tracked_end - *theirs.tracked_end) < kSameMomentSeconds;
  if (own.tracked_end && theirs.end_time) {
    return Near(own.tracked_step, theirs.last_step, 0.02) &&
           std::abs(std::remainder(*own.tracked_end - *theirs.end_time, kQuarterHourSeconds)) < kSameMomentSeconds;
  }
  const std::optional<double> a = tracked.run().epoch_seconds;
  const std::optional<double> b = other.run().epoch_seconds;
  return !own.tracked_end && a && b && Near(*a, *b, kSameEpochTolerance) &&
         tracked.first_file().folder.starts_with(other.first_file().folder);
}

// Whether one of them only adds to the other, like a profile beside a log, or the error that ends it.
bool OneCompletesTheOther(const Job& job, const Job& part) {
  const Run& a = job.run();
  const Run& b = part.run();
  const Traits& first = job.traits();
  const Traits& second = part.traits();
  if ((HasCommand(job) && HasCommand(part)) || (a.label && b.label) || VersionsDiffer(job, part)) return false;
  if (first.has_trainer_header && second.has_trainer_header) return false;
  const bool share_file = job.last_file().path == part.first_file().path;
  if (first.trains && second.trains) {
    const bool same_times = a.seconds[Phase::kStep] && b.seconds[Phase::kStep] && !share_file &&
                            Near(*a.seconds[Phase::kStep], *b.seconds[Phase::kStep], 1e-3);
    return same_times || TrackerShowsOneRun(job, part) || TrackerShowsOneRun(part, job) ||
           (!share_file && AreViewsOfOneRun(job, part)) ||
           (a.series.empty() != b.series.empty() && a.facts.Of<Profile>().empty() != b.facts.Of<Profile>().empty());
  }
  // A wandb run has its own console. If that shows no training, the training in another file is another run's.
  if ((first.trains && part.first_file().wandb_start) || (second.trains && job.first_file().wandb_start)) return false;
  if (share_file && (first.failed || second.failed || HasCommand(part) || b.label)) return false;
  return !(first.trains && second.failed && HasCommand(part)) &&
         !(first.failed && second.trains && (HasCommand(part) || Overlap(a.ranks, b.ranks)));
}

// Schedulers end the names of a job's output files with its number.
bool HaveDifferentJobNumbers(const FileName& a, const FileName& b) {
  static const Pattern number(R"((?:^|[/_.-])(\d{5,})\.(?:out|err)$)");
  const std::string_view first = number.Capture(a.path);
  const std::string_view second = first.empty() ? "" : number.Capture(b.path);
  return !second.empty() && first != second;
}

bool LogsMayBeOneJob(const Job& job, const Job& part) {
  if (HaveDifferentJobNumbers(job.last_file(), part.first_file())) return false;
  if (job.last_file().path == part.first_file().path && part.run().facts.Has(EventKind::kLaterAttempt)) return false;
  if (NamedAsTwoRuns(job.last_file(), part.first_file())) return false;
  const Run& a = job.run();
  const Run& b = part.run();
  const Traits& first = job.traits();
  const Traits& second = part.traits();
  const bool ranks_overlap = Overlap(a.ranks, b.ranks);
  const bool are_whole_jobs =
      a.hosts == 1 && b.hosts == 1 && a.world_size > 1 && (ranks_overlap || (HasCommand(job) && HasCommand(part)));
  if (NamedAsOneJob(job.last_file(), part.first_file()) && !are_whole_jobs) {
    // The hosts of a job that never trained may disagree on anything, which is often why it did not.
    if (!first.trains || !second.trains) return true;
    return !Contradict(job, part) && !(ranks_overlap && first.has_group && a.ranks.size() > 1);
  }
  if (Contradict(job, part)) return false;
  if (!first.host_indices.empty() && !second.host_indices.empty())
    return !Overlap(first.host_indices, second.host_indices) && a.launch()->value.script == b.launch()->value.script;
  if (!a.ranks.empty() && !b.ranks.empty() && !ranks_overlap) return true;
  if (a.host_names.empty() || b.host_names.empty()) return OneCompletesTheOther(job, part);
  if (Overlap(a.host_names, b.host_names)) return Overlap(first.pids, second.pids);
  return !ranks_overlap && a.hosts != 1 && b.hosts != 1;
}

bool CommandsMayBeOneJob(const Job& job, const Job& part) {
  return !job.traits().host_indices.empty() && !part.traits().host_indices.empty() &&
         job.run().files != part.run().files && LogsMayBeOneJob(job, part);
}

bool SettingsMayBeOneJob(const Job& job, const Job& part) {
  const bool share_header = (job.traits().has_trainer_header && part.traits().has_trainer_header) ||
                            (job.traits().has_environment_header && part.traits().has_environment_header);
  return NamedAsOneJob(job.first_file(), part.first_file()) ||
         (!share_header && !NamedAsTwoRuns(job.first_file(), part.first_file()) && !VersionsDiffer(job, part));
}

// Any text may be of one job with any other, but names find it among many.
Keys NameOrAny(const Job& part) { return {"name " + part.first_file().job_pattern, "any"}; }

Distance LatestFirst(const Job& job, const Job& /*part*/) { return {0, -static_cast<double>(job.run().order)}; }

}  // namespace

Jobs JoinLogs(Jobs logs) { return JoinParts(std::move(logs), {NameOrAny, LogsMayBeOneJob, LatestFirst}); }

Jobs JoinCommands(Jobs commands) {
  return JoinParts(std::move(commands), {NameOrAny, CommandsMayBeOneJob, LatestFirst});
}

Jobs JoinSettings(Jobs settings) {
  return JoinParts(std::move(settings), {NameOrAny, SettingsMayBeOneJob, LatestFirst});
}

}  // namespace paceline
