#include "checks/over_time/recurrence.h"

#include "analysis/over_time/rank_histories.h"
#include "base/text.h"

namespace paceline {
namespace {

std::string Ordinal(double count) {
  const int number = ToInt(count);
  const int last = number % 100 / 10 == 1 ? 0 : number % 10;
  return fmt::format("{}{}", number, last == 1 ? "st" : last == 2 ? "nd" : last == 3 ? "rd" : "th");
}

std::string When(const Recurrence& recurrence) {
  constexpr size_t kMostListed = 4;
  if (recurrence.period)
    return *recurrence.period == 1 ? "every step" : "every " + Ordinal(*recurrence.period) + " step";
  if (recurrence.count > kMostListed) return fmt::format("in each of {:.0f} steps", recurrence.count);
  std::vector<std::string> steps;
  for (const double step : recurrence.steps) steps.push_back(fmt::format("{:.0f}", step));
  const std::string last = steps.back();
  steps.pop_back();
  return steps.empty() ? "at step " + last : fmt::format("at steps {} and {}", Join(steps, ", "), last);
}

}  // namespace

std::string Subject(const std::vector<int>& ranks, std::string_view verb) {
  const std::string who = ranks.empty() ? "The job" : "R" + DescribeRanks(ranks).substr(1);
  return fmt::format("{} {}{}", who, verb, ranks.size() > 1 ? "" : "s");
}

const Recurrence* FindRegular(const RunAnalysis& run, EpisodeKind kind, double least_share) {
  constexpr double kShortestLossSeconds = 1.5;
  constexpr double kFewestSteps = 15;
  if (!run.episodes) return nullptr;
  const Recurrence& found = run.episodes->Of(kind);
  const bool recurs = found.count + found.goes_on_after_steps >= (run.episodes->is_recorded ? 2 : 3);
  const bool is_long = SumOver(HistoriesOf(run)[0].history->stretches, &StepRecord::count) >= kFewestSteps;
  return recurs && is_long && !found.steps.empty() && found.share >= least_share &&
                 found.seconds >= kShortestLossSeconds
             ? &found
             : nullptr;
}

FindingBuilder AddRecurrence(const RunAnalysis& run, const Recurrence& recurrence, bool decides,
                             std::string_view purpose, Findings& out) {
  const Episode& longest = recurrence.longest;
  std::string summary = fmt::format("That is {} in all. Step {:.0f} lost {}, where a usual step takes {}.",
                                    FormatSeconds(recurrence.seconds), longest.step + 1, FormatSeconds(longest.seconds),
                                    FormatSeconds(longest.usual_seconds));
  if (purpose.empty() && !recurrence.phase.empty()) summary += fmt::format(" The time went {}.", recurrence.phase);
  if (longest.sample && !recurrence.is_in_communication && longest.excess.pause <= 0 &&
      !PlaceOf(*longest.sample).empty())
    summary += fmt::format(" The job stood at {}.", PlaceOf(*longest.sample));
  if (!recurrence.ranks.empty()) summary += " The other ranks wait meanwhile.";
  FindingBuilder finding = out.Add(&run, decides,
                                   fmt::format("{} for {} {}{}{}: {} of the run.", Subject(recurrence.ranks, "stop"),
                                               FormatSeconds(recurrence.seconds / recurrence.count), When(recurrence),
                                               purpose.empty() ? "" : " ", purpose, FormatPercent(recurrence.share)));
  finding.Because(summary)
      .Blame(recurrence.ranks)
      .CostsOfRun(recurrence.share)
      .Cite(longest.source ? longest.source : run.timing_source);
  if (longest.sample && longest.excess.pause <= 0) finding.Cite(longest.sample->source);
  return finding;
}

}  // namespace paceline
