#include "ingest/owners.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/statistics.h"
#include "base/units.h"
#include "model/watch.h"

namespace paceline {
namespace {

constexpr double kSameTimeTolerance = 0.03;
constexpr double kRoundedTimeTolerance = 0.15;  // In a sentence, 2.2 s is "about 2".
constexpr size_t kMostPairs = 100'000;          // Of a part and a run, for every pair to be tried.
constexpr size_t kFew = 16;

using Owners = std::vector<Job*>;

// Finds the runs that a part may be about. Where both are many, it tries only the runs that share a word or the folder
// of the part's name, and of each such set only the few nearest among the inputs.
class RunFinder {
 public:
  RunFinder(Jobs& runs, size_t parts)
      : tries_all_(std::min(runs.size(), parts) <= kFew || runs.size() * parts <= kMostPairs) {
    for (Job& run : runs) runs_.push_back(&run);
    if (tries_all_) return;
    std::ranges::stable_sort(runs_, {}, OrderOf);
    for (Job* run : runs_) {
      for (const std::string& key : KeysOf(*run)) by_key_[key].emplace_back(OrderOf(run), run);
    }
  }

  // In the order of `runs`.
  template <typename Predicate>
  Owners Find(const Job& part, Predicate may_own) const {
    Owners found = tries_all_ ? runs_ : Neighbours(part);
    std::erase_if(found, [&](const Job* run) { return !may_own(*run); });
    return found;
  }

 private:
  using Entry = std::pair<size_t, Job*>;  // With its order.

  static size_t OrderOf(const Job* job) { return job->run().order; }

  static std::vector<std::string> KeysOf(const Job& job) {
    std::vector<std::string> keys = job.first_file().words;
    keys.push_back(job.first_file().folder);
    return keys;
  }

  Owners Neighbours(const Job& part) const {
    Owners found;
    for (const std::string& key : KeysOf(part)) {
      const auto entry = by_key_.find(key);
      if (entry == by_key_.end()) continue;
      const std::vector<Entry>& runs = entry->second;
      const size_t next = std::ranges::lower_bound(runs, OrderOf(&part), {}, &Entry::first) - runs.begin();
      const size_t end = std::min(runs.size(), std::max(next, kFew) + kFew);
      for (size_t i = end - std::min(end, 2 * kFew); i < end; ++i) found.push_back(runs[i].second);
    }
    std::ranges::sort(found);
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
  }

  bool tries_all_;
  Owners runs_;
  std::unordered_map<std::string, std::vector<Entry>> by_key_;
};

// Merges each part into the runs that `owners_of` names.
template <typename OwnersOf>
Jobs GiveOut(Jobs& parts, Jobs& runs, OwnersOf owners_of, void (Job::*merge)(const Job&) = &Job::Merge) {
  Jobs left;
  if (parts.empty()) return left;
  const RunFinder finder(runs, parts.size());
  for (Job& part : parts) {
    const Owners owners = owners_of(part, finder);
    for (Job* owner : owners) (owner->*merge)(part);
    if (owners.empty()) left.push_back(std::move(part));
  }
  for (Job& run : runs) run.Refresh();
  return left;
}

// Keeps the run that follows a command in its file, or else the runs that are named most like the part.
Owners Nearest(const Job& part, const Owners& candidates) {
  Job* beside = nullptr;
  for (Job* run : candidates) {
    if (run->first_file().path == part.first_file().path && !run->run().IsTableRow() &&
        (beside == nullptr || beside->run().first_line < part.run().first_line))
      beside = run;
  }
  if (beside != nullptr && part.run().launch() != nullptr) return {beside};
  Owners nearest;
  int best = 0;
  for (Job* run : candidates) {
    const int affinity = NameAffinity(part.first_file(), run->first_file());
    if (affinity > best) nearest.clear();
    if (affinity >= best) nearest.push_back(run);
    best = std::max(best, affinity);
  }
  return nearest;
}

bool LacksKindOf(const Job& capture, const Facts& run) {
  const Facts& facts = capture.run().facts;
  if (!facts.Of<SharedTrace>().empty()) return run.Of<SharedTrace>().empty();
  if (!facts.Of<SharedFlightRecord>().empty()) return run.Of<SharedFlightRecord>().empty();
  // A recorded run has ids, and they did not match the snapshot's.
  return run.Of<SharedWatch>().empty() && run.Of<Recording>().empty();
}

bool SumsUp(const Job& row_job, const Job& log_job) {
  const Run& row = row_job.run();
  const Run& log = log_job.run();
  const auto same = [&](std::optional<double> a, std::optional<double> b) {
    return a && b && Near(*a, *b, row.label && row.label->is_sentence ? kRoundedTimeTolerance : kSameTimeTolerance);
  };
  if (log.IsTableRow() || Contradict(row_job, log_job) || VersionsDiffer(row_job, log_job)) return false;
  if (!log.IsTimed())
    return !log_job.traits().failed && ((row.world_size && log.world_size) || (row.hosts > 1 && log.hosts));
  return same(row.epoch_seconds, log.epoch_seconds) || same(row.seconds[Phase::kStep], log.seconds[Phase::kStep]) ||
         same(row.samples_per_second, log.samples_per_second);
}

}  // namespace

Jobs GiveOutWatches(Jobs watches, Jobs& runs) {
  // The attempts of a restarted job have the same ids, and the snapshot is of the last.
  std::map<std::string, Job*> by_job;
  std::map<std::string, Job*> by_launch;
  for (Job& run : runs) {
    for (const Fact<Recording>& recording : run.run().facts.Of<Recording>()) {
      if (!recording.value.job.empty()) by_job[recording.value.job] = &run;
      if (!recording.value.launch.empty()) by_launch[recording.value.launch] = &run;
    }
  }
  return GiveOut(watches, runs, [&](const Job& part, const RunFinder& /*finder*/) -> Owners {
    for (const Fact<SharedWatch>& watch : part.run().facts.Of<SharedWatch>()) {
      if (const auto run = by_job.find(watch.value->job); run != by_job.end()) return {run->second};
      if (const auto run = by_launch.find(watch.value->launch); run != by_launch.end()) return {run->second};
    }
    return {};
  });
}

Jobs GiveOutCaptures(Jobs captures, Jobs& runs) {
  std::map<std::string, int> in_folder;
  for (const Job& capture : captures) ++in_folder[capture.first_file().folder];
  return GiveOut(captures, runs, [&](const Job& capture, const RunFinder& finder) {
    const std::string& folder = capture.first_file().folder;
    if (in_folder[folder] > 1) return Owners();
    Owners owners = finder.Find(capture, [&](const Job& run) {
      return LacksKindOf(capture, run.run().facts) && !Differ(run.run().world_size, capture.run().world_size) &&
             !NamedAsTwoRuns(run.first_file(), capture.first_file());
    });
    if (captures.size() > 1 || owners.size() > 1)
      std::erase_if(owners, [&](const Job* run) { return run->first_file().folder != folder; });
    return owners.size() == 1 ? owners : Owners();
  });
}

Jobs GiveOutCommands(Jobs commands, Jobs& runs) {
  return GiveOut(commands, runs, [&](const Job& command, const RunFinder& finder) {
    const bool is_only_pair =
        commands.size() == 1 && runs.size() == 1 && runs[0].first_file().path != command.first_file().path;
    const auto may_have_started = [&](const Job& run) {
      const bool lacks_command =
          run.run().launch() == nullptr || (command.traits().has_batch_script && !run.traits().has_batch_script);
      return lacks_command && !NamedAsTwoRuns(command.first_file(), run.first_file()) &&
             (is_only_pair || !Contradict(command, run));
    };
    Owners owners = Nearest(command, finder.Find(command, may_have_started));
    if (commands.size() > 1 && owners.size() > 1) owners.resize(1);
    return owners;
  });
}

Jobs GiveOutRows(Jobs rows, Jobs& runs) {
  // Where several rows fit a log, the table's last is usually the one that the log was posted for.
  std::ranges::reverse(rows);
  const auto first_log = [](const Job& row, const RunFinder& finder) {
    Owners logs = finder.Find(row, [&](const Job& log) { return SumsUp(row, log); });
    const std::optional<double> step = row.run().seconds[Phase::kStep];
    if (step && row.run().label->is_sentence) {
      std::ranges::stable_sort(
          logs, {}, [&](const Job* log) { return std::abs(log->run().seconds[Phase::kStep].value_or(0) - *step); });
    }
    if (logs.size() > 1) logs.resize(1);
    return logs;
  };
  return GiveOut(rows, runs, first_log, &Job::MergeRow);
}

Jobs GiveOutSettings(Jobs settings, Jobs& runs) {
  const auto versioned = std::ranges::count_if(settings, [](const Job& part) { return !part.traits().torch.empty(); });
  return GiveOut(settings, runs, [&](const Job& part, const RunFinder& finder) {
    const std::string& torch = part.traits().torch;
    // Each host of one job may have its own versions.
    const bool may_be_of_host =
        runs.size() == 1 && (runs[0].traits().spans_hosts || (runs[0].traits().failed && runs[0].run().hosts != 1));
    const auto may_describe = [&](const Job& run) {
      return !NamedAsTwoRuns(part.first_file(), run.first_file()) &&
             (may_be_of_host || CompareVersions(torch, run.traits().torch) == 0);
    };
    Owners owners = Nearest(part, finder.Find(part, may_describe));
    // Several environments are each of one run, unless the runs' own versions say which.
    if (versioned > 1 && !torch.empty() && owners.size() > 1 && owners[0]->traits().torch.empty()) owners.resize(1);
    // Many files of settings cannot all describe many runs.
    return settings.size() > kFew && owners.size() > kFew ? Owners() : owners;
  });
}

}  // namespace paceline
