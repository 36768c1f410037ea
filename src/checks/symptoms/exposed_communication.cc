#include "analysis/network.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "exposed-communication",
    .kind = FindingKind::kSymptom,
    .title = "Communication takes much of the step",
    .detects =
        "Collectives take a quarter of the step or more, and the input cannot tell a slow link from a straggler.",
    .why = "A collective's time on one rank is the transfer plus the wait for the last rank to arrive.",
    .fix = "Time every rank. If all have long collectives, it is the link; if one has short ones, it is a straggler.",
    .not_when = "It is hidden behind backward, so it adds nothing to the step.",
};

constexpr double kLargeShare = 0.25;

// The two can be told apart, though neither was enough to be named as a cause.
void ReportParts(const RunAnalysis& run, const Communication& measured, Findings& out) {
  const CollectiveTransfer& transfer = *measured.transfer;
  const double seconds = std::min(measured.exposed_seconds, transfer.lost_share * measured.step_seconds);
  if (transfer.is_least) {
    out.Add(&run, false, "Communication takes much of each step, and busy CPUs hide why.")
        .Because(fmt::format("{} of the {} step go to collectives. The ranks also queue for CPUs, so that may be "
                             "transfer, or waiting for a rank that has no CPU.",
                             FormatSeconds(measured.exposed_seconds), FormatSeconds(measured.step_seconds)))
        .Costs(measured.exposed_seconds / measured.step_seconds)
        .Cite(measured.evidence)
        .Fix("Record the job again while each rank has a CPU to itself.");
    return;
  }
  out.Add(&run, false, "Communication takes much of each step, and no one rank is to blame.")
      .Because(fmt::format("Of the {} step, {} is transfer{}. {} is other collectives, or waiting for ranks that {}.",
                           FormatSeconds(measured.step_seconds), FormatSeconds(seconds),
                           transfer.bits_per_second ? " at " + FormatBitsPerSecond(*transfer.bits_per_second) : "",
                           FormatSeconds(measured.exposed_seconds - seconds),
                           transfer.is_of_one_step ? "are late or only began their profile later" : "are late in turn"))
      .Costs(measured.exposed_seconds / measured.step_seconds)
      .Cite(measured.evidence)
      .Fix("A larger batch makes the exchange rarer, and batches of even cost shorten the waits. To see more:",
           {RecordCommand(run)});
}

void CheckRun(const Study& study, const RunAnalysis& run, Findings& out) {
  if (!run.communication || run.communication->exposed_seconds < kLargeShare * run.communication->step_seconds) return;
  const Communication& measured = *run.communication;
  if (measured.transfer) return ReportParts(run, measured, out);
  out.Add(&run, false, "Communication takes much of each step, but the input does not show why.")
      .Because(fmt::format("{} of the {} step go to collectives. That may be transfer, or waiting for a straggler.",
                           FormatSeconds(measured.exposed_seconds), FormatSeconds(measured.step_seconds)))
      .Costs(measured.exposed_seconds / measured.step_seconds)
      .Cite(measured.evidence)
      .Fix("Time every rank. If all have long collectives, it is the link. A rank with short ones is a straggler.",
           {RecordCommand(run)});
  if (run.SpansHosts()) AskForLinkRate(study, run, out);
}

}  // namespace

Check ExposedCommunicationCheck() {
  return {.explanation = kExplanation, .explains = {"poor-scaling"}, .check_run = CheckRun};
}

}  // namespace paceline
