#include "ingest/tracker_runs.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "base/pattern.h"
#include "base/statistics.h"
#include "base/text.h"

namespace paceline {
namespace {

// An epoch's last batch is smaller, so the mean batch is a little below the full one.
constexpr double kBatchTolerance = 0.04;

void Append(const Run& part, Run& run) {
  for (const std::string& file : part.files) {
    if (std::ranges::find(run.files, file) == run.files.end()) run.files.push_back(file);
  }
  run.facts.Append(part.facts);
  run.series.insert(run.series.end(), part.series.begin(), part.series.end());
  if (!run.first_collective_call) run.first_collective_call = part.first_collective_call;
  run.is_cut |= part.is_cut;
}

// The folder of the run that a file would belong to, with its last slash.
std::string_view RunFolderOf(std::string_view path) {
  std::string_view folder = path.substr(0, path.size() - BaseName(path).size());
  if (folder == "files/" || folder.ends_with("/files/")) folder.remove_suffix(6);
  return folder;
}

bool IsTimed(const Run& run) {
  return std::ranges::any_of(run.series, [](const RankSteps& steps) { return steps.clock != StepClock::kNone; });
}

// The Hugging Face Trainer states no world size, but its two rates give the mean batch of a step.
void DeriveSizeFromRates(Facts& facts) {
  const Fact<Quantity>* found = facts.Find(Measure::kGlobalBatch, Basis::kStated);
  if (found == nullptr) return;
  const Fact<Quantity> mean = *found;
  std::erase_if(facts.Of<Quantity>(), [](const Fact<Quantity>& fact) {
    return fact.value.measure == Measure::kGlobalBatch && fact.basis == Basis::kStated;
  });
  const double of_rank =
      facts.Value(Measure::kRankBatch).value_or(0) * std::max(1.0, facts.Value(Measure::kAccumulation).value_or(1));
  if (!(of_rank > 0)) return;
  const double ranks = std::round(mean.value.value / of_rank);
  // Among many ranks, the tolerance would let the wrong count pass.
  if (ranks < 1 || !Near(ranks * of_rank, mean.value.value, kBatchTolerance) || (ranks > 8 && std::fmod(ranks, 4) != 0))
    return;
  facts.Of<Quantity>().push_back({{Measure::kGlobalBatch, ranks * of_rank}, {}, Basis::kStated, mean.source});
  facts.Of<Quantity>().push_back({{Measure::kWorldSize, ranks}, {}, Basis::kStated, mean.source});
}

// Scripts with the option `num_train_epochs` draw one bar over all epochs, which would be taken for one epoch's.
void NoteWholeRunBar(Run& run) {
  const Fact<Quantity>* epochs = run.facts.Find(Measure::kEpochs);
  if (epochs == nullptr || !epochs->source.text.starts_with("num_train_epochs") ||
      run.facts.Find(Measure::kTotalSteps) != nullptr)
    return;
  const auto bar = std::ranges::max_element(run.series, {}, [](const RankSteps& steps) {
    return std::pair(steps.clock == StepClock::kBar, steps.covered_seconds);
  });
  // A bar that began again is an epoch's after all.
  if (bar == run.series.end() || bar->clock != StepClock::kBar || !(bar->total_steps >= bar->steps_done)) return;
  run.facts.Of<Quantity>().push_back({{Measure::kTotalSteps, *bar->total_steps}, {}, Basis::kConfigured, bar->source});
}

// A summary's time over its steps includes the start-up, and in a resumed run the steps of earlier ones.
void DropRoughStepTimes(Run& run, const std::set<std::string>& tracker_files) {
  const bool has_history = std::ranges::any_of(run.series, [](const RankSteps& steps) {
    return steps.clock != StepClock::kNone && steps.clock != StepClock::kBar;
  });
  const bool is_resumed = run.facts.FindOn("resume_from_checkpoint") != nullptr;
  const bool is_timed = IsTimed(run);
  std::erase_if(run.facts.Of<Quantity>(), [&](const Fact<Quantity>& fact) {
    return fact.value.measure == Measure::kStepSeconds && tracker_files.contains(fact.source.file) &&
           (has_history || is_resumed || (is_timed && fact.basis == Basis::kStated));
  });
}

// zip, scp and cp -L follow wandb's link `latest-run`, and so copy that run twice.
void DropCopiesOfLatestRun(std::vector<Run>& segments, const std::set<std::string>& tracker_files) {
  const auto is_latest = [](std::string_view file) { return BaseName(Trim(RunFolderOf(file), "/")) == "latest-run"; };
  std::set<std::string_view> names;
  for (const std::string& file : tracker_files) {
    if (file.ends_with(".wandb") && !is_latest(file)) names.insert(BaseName(file));
  }
  std::set<std::string_view> copies;
  for (const std::string& file : tracker_files) {
    if (is_latest(file) && names.contains(BaseName(file))) copies.insert(RunFolderOf(file));
  }
  std::erase_if(segments, [&](const Run& segment) { return copies.contains(RunFolderOf(segment.files[0])); });
}

Run MergeFolder(std::vector<Run*> parts) {
  const auto is_binary = [](const Run* part) { return part->files[0].ends_with(".wandb"); };
  const auto is_log = [](const Run* part) { return BaseName(part->files[0]) == "output.log"; };
  // The first file names the run.
  std::ranges::stable_sort(parts, {}, [&](const Run* part) {
    return std::tuple(!is_binary(part), !is_log(part), !part->files[0].ends_with("summary.json"));
  });
  const bool has_log = std::ranges::any_of(parts, is_log);
  const bool log_is_timed = std::ranges::any_of(parts, [&](const Run* part) { return is_log(part) && IsTimed(*part); });
  Run run;
  for (Run* part : parts) {
    // output.log has the same console, with lines to cite, but it lacks the times and most redraws.
    if (has_log && is_binary(part) && part != parts[0]) {
      part->facts = Facts();
      if (log_is_timed) part->series.clear();
    }
    Append(*part, run);
    *part = Run();
  }
  return run;
}

}  // namespace

bool IsWandbsOwn(std::string_view path) {
  if (!ContainsAny(path, {"wandb/", "run-"})) return false;
  static const Pattern own(
      R"((?:^|/)(?:wandb/debug[^/]*\.log$|(?:latest-run|(?:offline-|dry)?run-\d{8}_\d{6}-[^/]+)/)"
      R"((?:logs/debug[^/]*\.log$|tmp/|files/(?:code/|media/|diff[^/]*\.patch$|wandb-events\.jsonl$))))");
  return own.Matches(path);
}

bool IsOneWandbRun(const std::vector<std::string>& files) {
  const auto is_beside_first = [&](const std::string& file) { return RunFolderOf(file) == RunFolderOf(files[0]); };
  return Contains(BaseName(Trim(RunFolderOf(files[0]), "/")), "run-") && std::ranges::all_of(files, is_beside_first) &&
         std::ranges::any_of(files, [](const std::string& file) { return Contains(BaseName(file), "wandb"); });
}

void MergeSegments(std::vector<Run>& segments, size_t first) {
  for (size_t i = first + 1; i < segments.size(); ++i) Append(segments[i], segments[first]);
  segments.resize(std::min(segments.size(), first + 1));
}

void MergeTrackerRuns(std::vector<Run>& segments, const std::set<std::string>& tracker_files) {
  if (tracker_files.empty()) return;
  DropCopiesOfLatestRun(segments, tracker_files);
  std::map<std::string_view, int> binaries;  // By the folders of runs.
  for (const std::string& file : tracker_files) {
    if (file.ends_with(".wandb") || file.ends_with(".json") || file.ends_with(".yaml"))
      binaries[RunFolderOf(file)] += file.ends_with(".wandb");
  }
  std::map<std::string, std::vector<Run*>> runs;
  for (Run& segment : segments) {
    const std::string& file = segment.files[0];
    const auto folder = binaries.find(RunFolderOf(file));
    const bool is_tracked = tracker_files.contains(file);
    const bool is_part = is_tracked
                             ? !Contains(BaseName(file), "tfevents")
                             : IsOneOf(BaseName(file), {"output.log", "requirements.txt", "conda-environment.yaml"});
    // Several `.wandb` files in one folder were collected from their runs.
    if (is_part && folder != binaries.end() && folder->second <= 1) {
      runs[std::string(folder->first)].push_back(&segment);
    } else if (is_tracked) {
      runs[file].push_back(&segment);
    }
  }
  for (const auto& [name, parts] : runs) {
    Run& run = *parts[0] = MergeFolder(parts);
    DeriveSizeFromRates(run.facts);
    NoteWholeRunBar(run);
    DropRoughStepTimes(run, tracker_files);
  }
  std::erase_if(segments, [](const Run& segment) { return segment.files.empty(); });
}

}  // namespace paceline
