#include <algorithm>

#include "analysis/gpu_order.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "gpu-throttled",
    .kind = FindingKind::kSlows,
    .title = "A GPU is slowing itself down",
    .detects =
        "A GPU has a thermal or hardware slowdown active, or is hot and has a far lower clock than its neighbours.",
    .why =
        "A GPU that overheats or lacks power lowers its clock, and every rank then waits for it. The job starts fast "
        "and decays.",
    .fix = "Improve that card's airflow or power supply, or cap its power so that it holds a steady clock.",
    .not_when = "Only the software power cap is active, which is usual at full load.",
};

constexpr double kLowClockShare = 0.8;
constexpr double kHotCelsius = 85;
constexpr double kClearDecay = 1.15;

void CheckStudy(const Study& study, Findings& out) {
  const std::vector<Fact<GpuState>>& states = study.machine.Of<GpuState>();
  double best_clock = 0;
  for (const Fact<GpuState>& state : states) best_clock = std::max(best_clock, state.value.clock_mhz.value_or(0));
  const auto clock_share = [&](const GpuState& gpu) {
    // Cards seldom reach their rated clock, so a neighbour is the better measure.
    const double usual = gpu.clock_mhz < best_clock ? best_clock : gpu.max_clock_mhz.value_or(best_clock);
    return gpu.clock_mhz && usual > 0 ? *gpu.clock_mhz / usual : 1;
  };
  std::vector<const Fact<GpuState>*> throttled;
  for (const Fact<GpuState>& state : states) {
    if (state.value.slowed || (state.value.celsius >= kHotCelsius && clock_share(state.value) < kLowClockShare))
      throttled.push_back(&state);
  }
  if (throttled.empty()) {
    const auto capped = std::ranges::find_if(states, [](const auto& state) { return state.value.power_capped; });
    if (capped != states.end())
      out.AddHarmless(nullptr, "The software power cap is active, as it usually is at full load.").Cite(&*capped);
    return;
  }
  std::ranges::stable_sort(throttled, {}, [&](const auto* state) { return clock_share(state->value); });
  const GpuState& worst = throttled[0]->value;
  const auto decays = std::ranges::find_if(study.runs, [](const RunAnalysis& run) {
    return run.MainSteps() != nullptr && run.MainSteps()->drift > kClearDecay;
  });
  const bool is_low = clock_share(worst) < kLowClockShare;
  std::string summary = worst.slowed ? "A thermal or hardware slowdown is active" : "It is hot";
  if (worst.celsius) summary += fmt::format(", at {:.0f} C", *worst.celsius);
  summary += is_low ? fmt::format(", and its clock is down to {:.0f} MHz, {} of the usual.", *worst.clock_mhz,
                                  FormatPercent(clock_share(worst)))
                    : ".";
  if (decays != study.runs.end())
    summary += fmt::format(" Steps grow {:.1f}x longer in the course of the run.", *decays->MainSteps()->drift);

  FindingBuilder finding =
      out.Add(nullptr, worst.slowed && (is_low || decays != study.runs.end()),
              fmt::format("{} is throttling, and holds back the whole job.", DescribeGpu(*throttled[0])));
  const bool gpus_are_ranks =
      std::ranges::none_of(study.runs, &RunAnalysis::SpansHosts) &&
      std::ranges::all_of(states, [&](const auto& state) { return state.scope.host == states[0].scope.host; });
  for (const auto* state : throttled) {
    const int gpu = state->value.index;
    if (gpus_are_ranks) finding.Blame(study.runs.empty() ? gpu : DeviceOfGpu(study.runs.back(), gpu).value_or(-1));
  }
  finding.Because(summary)
      .Costs(is_low ? std::optional(1 - clock_share(worst)) : std::nullopt)
      .Cite(throttled[0])
      .Cite(decays != study.runs.end() ? decays->timing_source : std::nullopt)
      .Fix(
          "Give that card more air, and check its fans and power cables. A lower power limit often gives a higher "
          "steady clock:",
          {fmt::format("sudo nvidia-smi -i {} -pl WATTS", std::max(0, worst.index))});
}

}  // namespace

Check GpuThrottledCheck() {
  return {.explanation = kExplanation, .explains = {"slow-rank", "slow-gpu-link"}, .check_study = CheckStudy};
}

}  // namespace paceline
