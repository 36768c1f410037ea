#include "analysis/network.h"
#include "analysis/recorded.h"
#include "analysis/speed.h"
#include "analysis/traced.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "exposed-communication",
    .kind = FindingKind::kSymptom,
    .title = "Communication takes much of the step",
    .detects =
        "Collectives take a quarter of the step or more, and the input cannot tell a slow link from a late peer.",
    .why = "A collective's time on one rank is the transfer plus the wait for the last rank to arrive.",
    .fix = "Time every rank. If all have long collectives, it is the link; if one has short ones, that rank is late.",
    .not_when = "It is hidden behind backward, so that the step is no longer for it.",
};

constexpr double kLargeShare = 0.25;

void Report(const Study& study, const RunAnalysis& run, double seconds, double step,
            const std::optional<Source>& source, Findings& out) {
  if (seconds < kLargeShare * step) return;
  out.Add(&run, false, "Communication takes much of each step, but the input does not show why.")
      .Because(fmt::format("{} of the {} step go to collectives. That may be transfer, or waiting for a late rank.",
                           FormatSeconds(seconds), FormatSeconds(step)))
      .Costs(seconds / step)
      .Cite(source)
      .Fix("Time every rank: if all have long collectives it is the link, and if one has short ones that rank is late.",
           {RecordCommand(run)});
  if (run.SpansHosts()) AskForLinkRate(study, run, out);
}

// With every rank recorded, the two can be told apart, though neither was enough to be named as a cause.
void ReportReplay(const RunAnalysis& run, const ReplayedRun& replayed, Findings& out) {
  const double share = run.seconds[Phase::kCommunication].value_or(0) / *run.seconds[Phase::kStep];
  if (share < kLargeShare) return;
  const double transfer = std::min(share, replayed.GainOfInstantLink());
  out.Add(&run, false, "Communication takes much of each step, and no one rank is to blame.")
      .Because(fmt::format("Of the step, {} is the exchange of gradients itself, and {} is other collectives or ranks "
                           "that are late in turn.",
                           FormatPercent(transfer), FormatPercent(share - transfer)))
      .Costs(share)
      .Cite(run.timing_source)
      .Fix(
          "A larger batch makes the exchange rarer, and batches of even cost shorten the waits. To see the collectives "
          "one by one:",
          {RecordCommand(run)});
}

void ReportTraces(const Study& study, const RunAnalysis& run, const TracedRun& traced, Findings& out) {
  const double exposed = traced.mean()[Part::kCommunication];
  const MatchedRanks* matched = traced.whole();
  if (matched == nullptr) return Report(study, run, exposed, traced.mean().duration, traced.CiteCollective(0), out);
  if (exposed < kLargeShare * traced.mean().duration) return;
  out.Add(&run, false, "Communication takes much of each step, and no one rank is to blame.")
      .Because(fmt::format(
          "Of the {} step, {} is transfer{}, and {} is waiting for ranks that {}.",
          FormatSeconds(traced.mean().duration), FormatSeconds(matched->exposed_transfer),
          matched->bits_per_second ? " at " + FormatBitsPerSecond(*matched->bits_per_second) : "",
          FormatSeconds(std::max(0.0, exposed - matched->exposed_transfer)),
          matched->steps > 1 ? "are late in turn" : "are late, or in this one step only began their profile later"))
      .Costs(exposed / traced.mean().duration)
      .Cite(traced.CiteCollective(0))
      .Fix("A larger batch makes the exchange rarer, and batches of even cost shorten the waits. To time many steps:",
           {RecordCommand(run)});
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (const std::optional<TracedRun> traced = TracedRun::Of(run)) return ReportTraces(study, run, *traced, out);
  if (const std::optional<ReplayedRun> replayed = ReplayedRun::Of(run); replayed && run.seconds[Phase::kStep])
    return ReportReplay(run, *replayed, out);
  const PhaseSeconds& seconds = run.seconds;
  if (seconds[Phase::kStep] && seconds[Phase::kCommunication]) {
    double others = 0;
    for (const Phase phase : {Phase::kData, Phase::kForward, Phase::kBackward, Phase::kCompute, Phase::kOptimizer})
      others += seconds[phase].value_or(0);
    return Report(study, run, std::min(*seconds[Phase::kCommunication], *seconds[Phase::kStep] - others),
                  *seconds[Phase::kStep], run.timing_source, out);
  }
  for (const ProfileBreakdown& profile : ProfilesOf(run)) {
    if (!profile.communication.largest || !profile.device_seconds) continue;
    const double not_computing = profile.step_seconds - (*profile.device_seconds - profile.communication.seconds);
    Report(study, run, std::min(profile.communication.seconds, not_computing), profile.step_seconds,
           *profile.communication.largest, out);
  }
}

}  // namespace

Check ExposedCommunicationCheck() {
  return {.explanation = kExplanation, .explains = {"poor-scaling"}, .check_run = CheckRun};
}

}  // namespace paceline
