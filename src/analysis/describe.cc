#include "analysis/describe.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/epochs.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {

std::string RunCommandWith(const RunAnalysis& run, std::string_view options) {
  const std::string launcher = run.launch() == nullptr ? "" : run.launch()->value.launcher;
  return IsOneOf(launcher, {"srun", "mpirun", "mpiexec"})
             ? fmt::format("{} paceline run {} -- python ...", launcher, options)
             : fmt::format("paceline run {} -- YOUR_LAUNCH_COMMAND", options);
}

std::string RecordCommand(const RunAnalysis& run) {
  // A recording has no more to say about the phases, so the next look is at the operators.
  return RunCommandWith(run, RecordingsOf(run).empty() ? "--steps 50" : "--steps 20 --profile");
}

Advice AdviseToMeasure(const RunAnalysis& run, std::string to_record) {
  const std::vector<Fact<Recording>>& recordings = run.facts.Of<Recording>();
  if (recordings.empty()) return {std::move(to_record), {RecordCommand(run)}};
  if (std::ranges::none_of(recordings, [](const Fact<Recording>& own) { return own.value.total.count > 0; }))
    return {"The recording holds no step. Let the job run until it has made a few, each ending in optimizer.step()."};
  if (run.Traces().empty())
    return {"The recording gives the phases of a step. A profile shows what runs in each:",
            {RunCommandWith(run, "--steps 20 --profile")}};
  return {"The recording and its profile show no more alone. Hold them against a profile of a set-up that is faster:",
          {"paceline compare FAST SLOW"}};
}

std::string DescribeSize(const RunAnalysis& run) {
  if (!run.world_size) return run.hosts ? Plural(*run.hosts, "host") : run.name;
  const std::string ranks = Plural(*run.world_size, run.UsesGpus() ? "GPU" : "rank");
  return run.hosts > 1 ? fmt::format("{} on {} hosts", ranks, *run.hosts) : ranks;
}

std::string DescribePace(const RunAnalysis& run) {
  if (run.seconds[Phase::kStep]) return FormatSeconds(*run.seconds[Phase::kStep]) + " a step";
  if (run.epoch_seconds) return FormatSeconds(*run.epoch_seconds) + " an epoch";
  return FormatNumber(run.samples_per_second.value_or(0)) + " samples a second";
}

std::string DescribePaces(const RunAnalysis& run, const Contrast& contrast) {
  const RunAnalysis& other = *contrast.reference;
  if (run.epoch_seconds && other.epoch_seconds && contrast.speedup.method.starts_with("epochs")) {
    return fmt::format("{} {} against {}", FormatSeconds(*run.epoch_seconds),
                       ShowsEpoch(run) || HasOwnEpochTime(run) ? "an epoch" : "for its whole bar",
                       FormatSeconds(*other.epoch_seconds));
  }
  if (run.samples_per_second && other.samples_per_second) {
    return fmt::format("{} samples a second against {}", FormatNumber(*run.samples_per_second),
                       FormatNumber(*other.samples_per_second));
  }
  return fmt::format("{} against {}", DescribePace(run), DescribePace(other));
}

std::string DescribeGpu(const Fact<GpuState>& gpu) {
  return (gpu.value.index < 0 ? "A GPU" : fmt::format("GPU {}", gpu.value.index)) +
         (gpu.scope.host.empty() ? "" : " of " + gpu.scope.host);
}

std::string DescribeRanks(const std::vector<int>& ranks) {
  constexpr size_t kMostListed = 8;
  std::vector<std::string> numbers;
  for (size_t i = 0; i < std::min(ranks.size(), kMostListed); ++i) numbers.push_back(std::to_string(ranks[i]));
  const std::string rest = ranks.size() > kMostListed ? fmt::format(" and {} more", ranks.size() - kMostListed) : "";
  return (ranks.size() == 1 ? "rank " : "ranks ") + Join(numbers, ", ") + rest;
}

std::string Describe(const WorkChange& change) {
  std::string text(change.name);
  if (change.kind == WorkKind::kPython)
    return "Python in " + std::string(change.line.empty() ? change.name : change.line);
  if (FormatCalls(change.calls[0]) != FormatCalls(change.calls[1]))
    text += fmt::format(" ({} a step, against {})", FormatCalls(change.calls[1]),
                        Before(FormatCalls(change.calls[0]), " "));
  return change.line.empty() ? text : text + " at " + std::string(change.line);
}

}  // namespace paceline
