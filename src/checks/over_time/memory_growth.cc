#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "memory-growth",
    .kind = FindingKind::kSlows,
    .title = "Memory grows with every step",
    .detects =
        "A rank's memory, on its host or its GPU, grows in each quarter of a recording and to its end, by 200 MB and a "
        "tenth in all.",
    .why = "Tensors that the script keeps also keep their graphs. The job ends when the memory does.",
    .fix = "Keep numbers instead of tensors: call item() or detach() before appending or summing a loss.",
    .not_when = "It levels off, as a cache does.",
};

constexpr double kDaySeconds = 86400;

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (!run.memory_growth) return;
  const MemoryGrowth& growth = *run.memory_growth;
  const std::string_view place = growth.is_on_device ? "GPU" : "Host";
  std::string summary = fmt::format("It went from {} to {} in {:.0f} steps, and has not levelled off.",
                                    FormatBytes(growth.first_bytes), FormatBytes(growth.last_bytes), growth.steps);
  if (growth.seconds_left)
    summary += fmt::format(" At that rate the free memory lasts another {}.", FormatSeconds(*growth.seconds_left));
  out.Add(&run, growth.seconds_left && *growth.seconds_left < kDaySeconds,
          fmt::format("{} memory{} grows by {} a step.", place,
                      growth.ranks.empty() ? "" : " of " + DescribeRanks(growth.ranks),
                      FormatBytes(growth.bytes_per_step)))
      .Because(summary)
      .Blame(growth.ranks)
      .Cite(growth.source)
      .Fix(
          "Look for a list, a dict or a sum that keeps each step's tensors, and keep item() or detach() of them "
          "instead. If a cache fills on purpose, check that all of it will fit.");
}

}  // namespace

Check MemoryGrowthCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
