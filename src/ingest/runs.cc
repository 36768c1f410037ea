#include "ingest/runs.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"
#include "ingest/derive.h"
#include "ingest/grouping.h"
#include "ingest/tracker_runs.h"
#include "ingest/typed_runs.h"

namespace paceline {
namespace {

constexpr size_t kMostFilesListed = 4;
constexpr size_t kMostSizedRuns = 64;  // Distinct ones that a run of unknown size is held against.

std::map<std::string, int> CountRunsByFile(const std::vector<Run>& runs) {
  std::map<std::string, int> counts;
  for (const Run& run : runs) ++counts[run.files[0]];
  return counts;
}

void NameRuns(std::vector<Run>& runs) {
  const std::map<std::string, int> runs_in_file = CountRunsByFile(runs);
  std::map<std::string, int> uses;
  for (Run& run : runs) {
    const bool shares_file = runs_in_file.at(run.files[0]) > 1;
    const bool has_own_folder = !run.facts.Of<Recording>().empty() && Contains(run.files[0], "/");
    run.name = has_own_folder ? run.files[0].substr(0, run.files[0].rfind('/'))
               : shares_file  ? fmt::format("{}:{}", run.files[0], run.first_line)
                              : run.files[0];
    // A launcher that restarts its ranks records each attempt in one folder, and a sentence may hold two runs.
    const bool may_repeat = has_own_folder || (run.label && run.label->is_sentence);
    if (const int count = ++uses[run.name]; may_repeat && count > 1) run.name += fmt::format(" #{}", count);
  }
}

// Several runs may differ in size and speed, so there a flag only fills gaps. For one run it overrides the input.
void ApplyFlags(const Facts& flags, RunSet& set) {
  if (set.runs.empty() && !flags.Of<Quantity>().empty()) set.runs.push_back({.files = {"command line"}});
  for (const Fact<Link>& link : flags.Of<Link>()) set.machine.Of<Link>().push_back(link);
  for (const Fact<Quantity>& flag : flags.Of<Quantity>()) {
    const Measure measure = flag.value.measure;
    if (measure == Measure::kCpus) set.machine.Of<Quantity>().push_back(flag);
    for (Run& run : set.runs) {
      const bool is_known = (measure == Measure::kWorldSize && run.world_size) ||
                            (measure == Measure::kHosts && run.hosts) ||
                            (measure == Measure::kStepSeconds && run.IsTimed());
      if (!is_known || set.runs.size() == 1) run.facts.Of<Quantity>().push_back(flag);
    }
  }
  for (Run& run : set.runs) {
    for (const Fact<Setting>& flag : flags.Of<Setting>()) {
      if (run.facts.Find(flag.value.key) == nullptr || set.runs.size() == 1) run.facts.Of<Setting>().push_back(flag);
    }
    Derive(run);
  }
}

// A link between hosts is given for a job that has several. If the input shows none, that is the largest run.
void ApplyLink(const Facts& flags, RunSet& set) {
  if (flags.Of<Link>().empty() || std::ranges::any_of(set.runs, &Run::SpansHosts)) return;
  std::optional<int> largest;
  for (const Run& run : set.runs) largest = std::max(largest, run.world_size);
  for (Run& run : set.runs) {
    if (run.hosts || run.world_size != largest || (set.runs.size() > 1 && !largest) ||
        run.FindTransport(TransportKind::kPeerToPeer, true) != nullptr ||
        run.FindTransport(TransportKind::kSharedMemory, true) != nullptr || !(run.IsTimed() || run.HasGroup()))
      continue;
    run.facts.Of<Link>().push_back(flags.Of<Link>()[0]);
    set.decisions.push_back(
        fmt::format("--link was taken to mean that {} spans hosts; --hosts gives their number.", run.name));
  }
}

// Runs that are compared train one model, unless they say otherwise.
void ShareModelSize(std::vector<Run>& runs) {
  std::optional<Fact<Quantity>> size;
  for (const Run& run : runs) {
    const Fact<Quantity>* own = run.facts.Find(Measure::kParameters);
    if (own != nullptr && size && own->value.value != size->value.value) return;
    if (own != nullptr) size = *own;
  }
  for (Run& run : runs) {
    if (size && run.facts.Find(Measure::kParameters) == nullptr) run.facts.Of<Quantity>().push_back(*size);
  }
}

// What a run of known size tells of other runs' sizes.
struct SizedRun {
  std::optional<int> world_size;
  bool spans_hosts = false;
  std::optional<double> steps_per_epoch;

  bool operator==(const SizedRun&) const = default;
};

// The world size, and what shows it.
std::optional<std::pair<int, std::string_view>> ImpliedSize(const Run& run, const std::vector<SizedRun>& others) {
  const bool is_distributed = run.SpansHosts() || run.HasGroup();
  const bool is_plain = run.launch() != nullptr && run.launch()->value.launcher == "python";
  // A run with as many steps in an epoch suggests its own size, whatever a run on other data implies.
  const bool has_twin = std::ranges::any_of(others, [&](const SizedRun& other) {
    return other.world_size > 1 && run.steps_per_epoch && other.steps_per_epoch &&
           Near(*run.steps_per_epoch, *other.steps_per_epoch, 0.1);
  });
  for (const SizedRun& other : others) {
    const bool is_larger = other.world_size > 1 || other.spans_hosts;
    // Against a single rank, fewer steps could as well be a larger batch, unless this run is known to be distributed.
    if (!has_twin && other.world_size && (is_larger || is_distributed) && run.steps_per_epoch &&
        other.steps_per_epoch && !Near(*run.steps_per_epoch, *other.steps_per_epoch, 0.1)) {
      const double implied = *other.steps_per_epoch * *other.world_size / *run.steps_per_epoch;
      if (const int size = ToInt(implied); size >= 1 && Near(implied, size, 0.03)) return {{size, "steps per epoch"}};
    }
    if (is_plain && is_larger && !is_distributed) return {{1, "command"}};
  }
  return std::nullopt;
}

// A one-GPU log seldom says that it is one. Beside a distributed run, its steps per epoch or its command show it.
void InferWorldSizes(RunSet& set) {
  std::vector<SizedRun> known;
  const auto remember = [&](const Run& run) {
    const SizedRun sized{run.world_size, run.SpansHosts(), run.steps_per_epoch};
    if ((sized.world_size || sized.spans_hosts) && known.size() < kMostSizedRuns &&
        std::ranges::find(known, sized) == known.end())
      known.push_back(sized);
  };
  std::ranges::for_each(set.runs, remember);
  for (Run& run : set.runs) {
    const auto implied = run.world_size || !run.IsTimed() ? std::nullopt : ImpliedSize(run, known);
    if (!implied) continue;
    const auto [size, evidence] = *implied;
    run.facts.Of<Quantity>().push_back({{Measure::kWorldSize, 1.0 * size}, {}, Basis::kStated, {run.files[0]}});
    Derive(run);
    remember(run);
    set.decisions.push_back(
        fmt::format("{} states no world size; {} was inferred from its {}.", run.name, size, evidence));
  }
}

// Beside a job, nccl-tests only describes the machines. With NCCL's own lines or a command, it is an experiment.
void DropBareBenchmarks(std::vector<Run>& runs) {
  const auto is_job = [](const Run& run) { return !run.facts.Has(EventKind::kBenchmark) && run.IsTimed(); };
  if (std::ranges::none_of(runs, is_job)) return;
  std::erase_if(runs, [](const Run& run) {
    return run.facts.Has(EventKind::kBenchmark) && !run.Failed() && !run.IsTimed() && run.launch() == nullptr &&
           run.facts.Of<Transport>().empty() && !run.facts.Has(EventKind::kNcclActive);
  });
}

// Where a limit cut the file, only so many are known.
std::string CountOfRuns(size_t count, bool is_cut) {
  return fmt::format("{}{} runs", is_cut ? "at least " : "", count);
}

void NoteGrouping(RunSet& set) {
  std::set<std::string> cut_files;
  for (const Run& run : set.runs) {
    if (run.is_cut) cut_files.insert(run.files[0]);
    const size_t of_ranks = run.facts.Of<Recording>().size() + run.Traces().size() +
                            run.facts.Of<SharedFlightRecord>().size() + run.facts.Of<SharedWatch>().size();
    if (run.files.size() < 2 || of_ranks == run.files.size() || IsOneWandbRun(run.files)) continue;
    std::vector<std::string> others(run.files.begin() + 1, run.files.end());
    if (others.size() > kMostFilesListed)
      others = {others[0], Plural(static_cast<double>(others.size() - 1), "more file")};
    set.decisions.push_back(fmt::format("{} goes with {}.", run.name, Join(others, ", ")));
  }
  for (const auto& [file, count] : CountRunsByFile(set.runs)) {
    if (count > 1)
      set.decisions.push_back(fmt::format("{} holds {}.", file, CountOfRuns(count, cut_files.contains(file))));
  }
}

void Complete(RunSet& set, const Facts& flags) {
  ApplyFlags(ApplyListedFlags(flags, set), set);
  NameRuns(set.runs);
  NoteGrouping(set);
  NoteWhatWasUnderstood(set);
  ShareModelSize(set.runs);
  InferWorldSizes(set);
  ApplyLink(flags, set);
}

// The run that was timed longest. The others may be repeats of it.
Run MainRun(Observations& side, std::string_view side_name, RunSet& set) {
  constexpr size_t kMostRepeats = 20;
  std::vector<Run> runs = GroupIntoRuns(std::move(side.segments), set.decisions);
  set.machine.Append(side.machine);
  if (runs.empty()) return {.files = {std::string(side_name)}};
  const auto weight = [](const Run& run) {
    return std::pair(run.IsTimed(), run.MainSteps() == nullptr ? 0 : run.MainSteps()->lines);
  };
  Run& main = *std::ranges::max_element(runs, {}, weight);
  if (runs.size() > 1) {
    set.decisions.push_back(fmt::format("Side {} holds {}; the longest, from {}:{}, was compared.", side_name,
                                        CountOfRuns(runs.size(), std::ranges::any_of(runs, &Run::is_cut)),
                                        main.files[0], main.first_line));
  }
  std::vector<Run>& repeats = set.repeats.at(set.runs.size());
  for (Run& run : runs) {
    const bool is_own_job = run.files[0] != main.files[0] && (run.IsTimed() || !run.facts.Of<Recording>().empty());
    if (is_own_job && repeats.size() < kMostRepeats) repeats.push_back(std::move(run));
  }
  return std::move(main);
}

}  // namespace

RunSet MakeRuns(Observations observations, const Facts& flags) {
  RunSet set{.machine = std::move(observations.machine)};
  set.runs = GroupIntoRuns(std::move(observations.segments), set.decisions);
  DropBareBenchmarks(set.runs);
  Complete(set, flags);
  return set;
}

RunSet MakeRuns(Observations baseline, Observations other, const Facts& flags) {
  RunSet set{.sides_named = true};
  set.runs.push_back(MainRun(baseline, "A", set));
  set.runs.push_back(MainRun(other, "B", set));
  Complete(set, flags);
  return set;
}

}  // namespace paceline
