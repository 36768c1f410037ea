#include "analysis/speed.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/recorded.h"
#include "base/text.h"
#include "base/units.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

bool ShareTable(const RunAnalysis& a, const RunAnalysis& b) {
  return a.IsTableRow() && b.IsTableRow() && a.label->table_line == b.label->table_line;
}

// A table may hold a series for each precision or each kind of GPU, and a row belongs with its own.
bool DifferInKind(const RunAnalysis& a, const RunAnalysis& b) {
  return std::ranges::any_of(a.facts.Of<Setting>(), [&](const Fact<Setting>& setting) {
    return b.facts.Value(setting.value.key) != setting.value.value;
  });
}

bool IsSmaller(const RunAnalysis& reference, const RunAnalysis& run) {
  if (reference.world_size && run.world_size && reference.world_size != run.world_size)
    return reference.world_size < run.world_size;
  return reference.hosts && run.hosts && reference.hosts < run.hosts;
}

}  // namespace

std::optional<Contrast> ScalingLoss(const Study& study, const RunAnalysis& run) {
  std::optional<Contrast> worst;
  for (const RunAnalysis& reference : study.runs) {
    const std::optional<Speedup> speedup = IsSmaller(reference, run) && !TrainDifferentModels(reference, run)
                                               ? MeasureSpeedup(reference, run)
                                               : std::nullopt;
    const bool is_traced = !run.Traces().empty() && !reference.Traces().empty();
    if (!speedup || (is_traced && run.facts.Value(kGpuModel) != reference.facts.Value(kGpuModel))) continue;
    // Tables that count only hosts have as many ranks on each.
    const double efficiency =
        speedup->efficiency ? *speedup->efficiency : speedup->ratio * *reference.hosts / *run.hosts;
    const Contrast contrast{&reference, *speedup, 1 - efficiency};
    const auto order = [&](const Contrast& c) {
      const bool shares_table = ShareTable(*c.reference, run);
      return std::tuple(shares_table, shares_table && !DifferInKind(*c.reference, run), c.lost_share);
    };
    if (!worst || order(contrast) > order(*worst)) worst = contrast;
  }
  return worst;
}

std::optional<Contrast> ControlledLoss(const Study& study, const RunAnalysis& run,
                                       const std::function<bool(const RunAnalysis&)>& is_control) {
  std::optional<Contrast> closest;
  size_t fewest_differences = 0;
  for (const RunAnalysis& control : study.runs) {
    if (&control == &run || IsSmaller(control, run) || IsSmaller(run, control) || !is_control(control)) continue;
    const std::optional<Speedup> speedup = MeasureSpeedup(control, run);
    if (!speedup) continue;
    const size_t differences = FindDifferences(control, run).size();
    if (closest && differences >= fewest_differences) continue;
    closest = {&control, *speedup, 1 - speedup->ratio};
    fewest_differences = differences;
  }
  return closest;
}

std::optional<GradientSize> GradientsOf(const RunAnalysis& run) {
  for (const RankSteps& timing : run.series) {
    if (timing.collectives_per_step &&
        timing.collectives_per_step->reduced_bytes > run.facts.Value(Measure::kParameters).value_or(0)) {
      const double bytes = timing.collectives_per_step->reduced_bytes;
      return GradientSize{bytes, FormatBytes(bytes) + " of gradients", run.first_collective_call};
    }
  }
  const Fact<Quantity>* parameters = run.facts.Find(Measure::kParameters);
  if (const auto& traces = run.facts.Of<SharedTrace>();
      parameters == nullptr && !traces.empty() && traces[0].value->gradient_bytes > 0) {
    const double bytes = traces[0].value->gradient_bytes;
    return GradientSize{bytes, FormatBytes(bytes) + " of gradients", traces[0].source};
  }
  if (parameters == nullptr) return std::nullopt;
  const double count = parameters->value.value;
  return GradientSize{count * kGradientBytesPerParameter, FormatCount(count) + " parameters", parameters->source};
}

std::vector<ProfileBreakdown> ProfilesOf(const RunAnalysis& run) {
  std::vector<ProfileBreakdown> profiles;
  for (const Fact<Profile>& profile : run.facts.Of<Profile>()) {
    if (const std::optional<ProfileBreakdown> parts = BreakDown(profile)) profiles.push_back(*parts);
  }
  for (const Fact<SharedTrace>& trace : run.facts.Of<SharedTrace>())
    profiles.push_back(BreakDown(trace, run.matched ? run.matched->exposed_transfer : trace.value->mean.duration));
  return profiles;
}

std::optional<double> BusyShare(const RunAnalysis& run, const ProfileBreakdown& profile) {
  if (!profile.device_seconds) return std::nullopt;
  if (run.timed_by_profile) return *profile.device_seconds / profile.step_seconds;
  return *profile.device_seconds /
         std::min(profile.step_seconds, run.seconds[Phase::kStep].value_or(profile.step_seconds));
}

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
    return fmt::format("{} an epoch against {}", FormatSeconds(*run.epoch_seconds),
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

}  // namespace paceline
