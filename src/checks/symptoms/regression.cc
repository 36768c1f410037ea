#include <algorithm>

#include "analysis/changes.h"
#include "base/pattern.h"
#include "base/text.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "regression",
    .kind = FindingKind::kSymptom,
    .title = "The same work got slower",
    .detects =
        "Two runs of the same size and work differ in throughput by a tenth or more, and the later one is the slower. "
        "`compare` judges the whole run, allows for noise, and takes --threshold.",
    .why =
        "Something in the software or its settings changed. The list of differences holds the candidates, but a "
        "difference is not a cause.",
    .fix = "Measure both runs' steps, and change one difference at a time.",
    .not_when = "The batch, the model, the precision or the hardware differs; or only the ETA grew.",
};

constexpr double kClearLoss = 0.1;

// Whether the run's name has one of the words, and the other's has not. `folder` does not say "old".
bool Says(const RunAnalysis& run, const RunAnalysis& other, const Pattern& words) {
  const auto count = [&](const RunAnalysis& own) {
    return words.FindAll(own.label ? own.label->name : own.name).size();
  };
  return count(run) > count(other);
}

// Rows and files come in any order, so only versions or the user can say which run came first.
bool IsLater(const RunAnalysis& run, const RunAnalysis& earlier) {
  if (IsOlder(earlier, run) || IsOlder(run, earlier)) return IsOlder(earlier, run);
  static const Pattern later_words("(?i)(?:^|[^a-z])(?:after|new|newer|now)(?:$|[^a-z])");
  static const Pattern earlier_words("(?i)(?:^|[^a-z])(?:before|old|older)(?:$|[^a-z])");
  if (Says(run, earlier, later_words) || Says(earlier, run, earlier_words)) return true;
  if (Says(earlier, run, later_words) || Says(run, earlier, earlier_words)) return false;
  const bool same_script = run.launch() != nullptr && earlier.launch() != nullptr &&
                           run.launch()->value.script == earlier.launch()->value.script;
  return !run.IsTableRow() && run.order > earlier.order && (same_script || (run.world_size && earlier.world_size));
}

bool DoesSameWork(const RunAnalysis& run, const RunAnalysis& earlier) {
  // A recording times single steps, whatever the length of its data.
  const bool is_recorded = run.time && earlier.time;
  const bool same_epoch =
      !run.steps_per_epoch || !earlier.steps_per_epoch || run.steps_per_epoch == earlier.steps_per_epoch;
  return (same_epoch || is_recorded) && run.SpansHosts() == earlier.SpansHosts() &&
         std::ranges::none_of(FindDifferences(earlier, run), [&](const Difference& difference) {
           return ChangesTheWork(difference) && !(is_recorded && difference.key == "examples");
         });
}

std::optional<Contrast> FindLoss(const Study& study, const RunAnalysis& run) {
  if (study.gate) {
    if (study.IndexOf(run) == 0 || !study.gate->is_slower || !DoesSameWork(run, study.runs[0])) return std::nullopt;
    const double ratio = 1 / (1 + *study.gate->slowdown);
    return Contrast{study.runs.data(), {ratio}, 1 - ratio};
  }
  const auto loss = ControlledLoss(
      study, run, [&](const RunAnalysis& earlier) { return IsLater(run, earlier) && DoesSameWork(run, earlier); });
  return loss && loss->lost_share >= kClearLoss ? loss : std::nullopt;
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  const std::optional<Contrast> loss = FindLoss(study, run);
  if (!loss) return;
  const RunAnalysis& earlier = *loss->reference;
  std::string summary = fmt::format("It takes {}, against {} before.", DescribePace(run), DescribePace(earlier));
  if (study.gate && run.time && earlier.time && !run.outcome.first_failure && !earlier.outcome.first_failure)
    summary += " " + study.gate->summary;
  const WorkChange* work = nullptr;
  if (run.comparison != nullptr && run.comparison->baseline == study.IndexOf(earlier)) {
    const Comparison& comparison = *run.comparison;
    if (run.DiffersByNoise()) return;
    if (comparison.grown_phase)
      summary += fmt::format(" The phase that grew is {}, by {}.", *comparison.grown_phase,
                             FormatSeconds(comparison.grown_seconds));
    if (comparison.changes) work = LargestGrowth(*comparison.changes);
    if (work != nullptr && work->Growth() < comparison.changes->Slowdown() / 5) work = nullptr;
  }
  if (work != nullptr)
    summary += fmt::format(" The largest growth, {} a step, is in {}.", FormatSeconds(work->Growth()), Describe(*work));
  for (const Difference& difference : FindDifferences(earlier, run)) {
    if (!difference.bears_on_speed || !difference.baseline || !difference.other) continue;
    summary += fmt::format(" Among the differences, {} went from {} to {}.", difference.key, *difference.baseline,
                           *difference.other);
    break;
  }
  Advice advice{"Record both set-ups, then give the two folders to `paceline compare`:", {RecordCommand(run)}};
  if (!run.facts.Of<Recording>().empty() && !earlier.facts.Of<Recording>().empty()) {
    advice = run.Traces().empty() || earlier.Traces().empty()
                 ? Advice{"Profile both set-ups, and `paceline compare` names the operators that grew:",
                          {RunCommandWith(run, "--steps 20 --profile")}}
                 : Advice{"No operator stands out in the profiles. Undo the set-ups' differences one at a time."};
  }
  if (work != nullptr)
    advice = {work->line.empty() ? "Profile both again with with_stack=True, to see which line of Python calls it."
                                 : "Look at what that line calls."};
  out.Add(&run, false,
          fmt::format(
              "The same work now takes {:.2f}x as long. {}", 1 / loss->speedup.ratio,
              work == nullptr ? "The input does not show why." : fmt::format("What grew most is {}.", work->name)))
      .Because(summary)
      .Costs(loss->lost_share)
      .Cite(earlier.timing_source)
      .Cite(run.timing_source)
      .Fix(advice.text, advice.commands);
}

}  // namespace

Check RegressionCheck() { return {.explanation = kExplanation, .check_run = CheckRun}; }

}  // namespace paceline
