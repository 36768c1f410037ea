#include "analysis/over_time/rank_histories.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "loop-overhead",
    .kind = FindingKind::kSlows,
    .title = "The loop's own code takes much of each step",
    .detects =
        "On every rank, a quarter of the step or more lies outside the loader, forward, backward, the optimizer and "
        "collectives. Stack samples give the line.",
    .why = "The device idles while the loop augments, logs or computes metrics on the host.",
    .fix = "Move that work into the loader's workers or onto the device, or do it less often.",
    .not_when = "The time goes to checkpoints or stalls, one rank alone has it, or the model is split among the ranks.",
};

constexpr double kLargeShare = 0.25;
constexpr double kShortestSeconds = 0.01;  // Python's own cost of a loop is less.
constexpr double kShortestLossSeconds = 1.5;
constexpr double kFewestSamples = 4;
constexpr double kClearShare = 0.4;  // Of the samples.

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (!run.loop_time) return;
  const LoopTime& loop = *run.loop_time;
  if (loop.seconds < std::max(kShortestSeconds, kLargeShare * loop.step_seconds) ||
      loop.seconds * loop.steps < kShortestLossSeconds)
    return;
  const double share = loop.seconds / loop.step_seconds;
  const std::string summary =
      fmt::format("{} of each {} step lie outside the loader, forward, backward and the optimizer.",
                  FormatSeconds(loop.seconds), FormatSeconds(loop.step_seconds));
  if (!loop.line || loop.samples_at_line < std::max(kFewestSamples, kClearShare * loop.samples)) {
    out.Add(&run, false, "Much of each step goes to the loop's own code, at no one line.")
        .Because(summary)
        .Costs(share)
        .Cite(loop.source)
        .Fix("See where it goes while the job runs:", {"py-spy top --pid PID_OF_A_RANK"});
    return;
  }
  out.Add(&run, true, fmt::format("Much of each step goes to the loop's own code, at {}.", PlaceOf(*loop.line)))
      .Because(fmt::format("{} {:.0f} of {:.0f} stack samples in that time found it at {}.", summary,
                           loop.samples_at_line, loop.samples, PlaceOf(*loop.line)))
      .Costs(share)
      .Cite(loop.line->source)
      .Cite(loop.source)
      .Fix(
          "Move that work into the data set, where the loader's workers do it beside training, or onto the device. If "
          "it only logs, do it less often.");
}

}  // namespace

Check LoopOverheadCheck() { return {.explanation = kExplanation, .explains = {"gpu-starved"}, .check_run = CheckRun}; }

}  // namespace paceline
