#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/comparison.h"
#include "analysis/profile_breakdown.h"
#include "analysis/study.h"

namespace paceline {

// Below this efficiency, throughput is far from linear; healthy data parallelism reaches 0.8 or more.
constexpr double kPoorEfficiency = 0.65;
// Two runs of one job differ by less than this.
constexpr double kSmallestRealSlowdown = 0.07;

// A run measured against another.
struct Contrast {
  const RunAnalysis* reference;
  Speedup speedup;    // Of the run, over the reference.
  double lost_share;  // Of the run's step, against the reference's pace for each rank.
};

// Against the run with fewer ranks or hosts that it falls furthest short of.
std::optional<Contrast> ScalingLoss(const Study& study, const RunAnalysis& run);
// Against a run of the same size for which `is_control` holds, such as one with an option switched off.
std::optional<Contrast> ControlledLoss(const Study& study, const RunAnalysis& run,
                                       const std::function<bool(const RunAnalysis&)>& is_control);

// The bytes of one exchange of gradients, from the collectives called or else from the model's size.
struct GradientSize {
  double bytes;
  std::string origin;  // `22.2M parameters`
  std::optional<Source> source;
};
std::optional<GradientSize> GradientsOf(const RunAnalysis& run);

std::vector<ProfileBreakdown> ProfilesOf(const RunAnalysis& run);
// The share of a step in which the GPU works, against the unprofiled step if that is known to be shorter.
std::optional<double> BusyShare(const RunAnalysis& run, const ProfileBreakdown& profile);

// What to run to see where the ranks stand when the job hangs.
constexpr const char* kWatchAdvice =
    "Start it like this on each host. When it stands still, you get every rank's stack:";
constexpr const char* kWatchCommand = "paceline run --stall-timeout 2m -- YOUR_LAUNCH_COMMAND";
// What to run to see where each rank's step goes.
std::string RecordCommand(const RunAnalysis& run);
std::string RunCommandWith(const RunAnalysis& run, std::string_view options);

// `4 ranks on 2 hosts`
std::string DescribeSize(const RunAnalysis& run);
// `1.81 s a step`, or what else is known of its speed.
std::string DescribePace(const RunAnalysis& run);
// `1.81 s a step against 0.51 s`, in a measure that both runs have.
std::string DescribePaces(const RunAnalysis& run, const Contrast& contrast);
// `GPU 1`, `GPU 1 of host0`
std::string DescribeGpu(const Fact<GpuState>& gpu);
// `rank 2`, `ranks 1, 3`
std::string DescribeRanks(const std::vector<int>& ranks);

}  // namespace paceline
