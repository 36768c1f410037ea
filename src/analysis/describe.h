#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/run_analysis.h"

// Phrases and commands that several findings and the verdict share.

namespace paceline {

// What to run to see where the ranks stand when the job hangs.
constexpr const char* kWatchAdvice = "Start it like this on each host. When it hangs, you get every rank's stack:";
constexpr const char* kWatchCommand = "paceline run --stall-timeout 2m -- YOUR_LAUNCH_COMMAND";
// What to run to see where each rank's step goes.
std::string RecordCommand(const RunAnalysis& run);
// `to_record` with that command. A recording is answered with what it still lacks instead.
Advice AdviseToMeasure(const RunAnalysis& run, std::string to_record);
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
// `aten::copy_ (40 calls a step, against 2) at train.py(12): step`
std::string Describe(const WorkChange& change);

}  // namespace paceline
