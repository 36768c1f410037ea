#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "port-in-use",
    .kind = FindingKind::kStops,
    .title = "The master's port is taken",
    .detects = "The store cannot listen, with EADDRINUSE, and the job does not train.",
    .why =
        "Another job, or what is left of an earlier one, holds the port. Ranks that connect may even join the wrong "
        "job.",
    .fix = "Choose a free port, or end the process that holds it.",
    .not_when = "torchrun's agent already owns the port and torch ignores the failure.",
};

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const auto* event = run.facts.Find(EventKind::kPortInUse);
  if (event == nullptr) return;
  // The steps beside an error that ended a launch are those of the job that holds the port.
  const std::optional<Failure>& failure = run.outcome.first_failure;
  const bool ended_job =
      run.outcome.ending == Ending::kFailed && run.outcome.source == event->source && !failure->type.empty();
  if (!ended_job && (run.Trains() || run.facts.Has(EventKind::kNcclActive))) return;
  const std::string port = event->value.number > 0 ? std::to_string(event->value.number) : "PORT";
  out.Add(&run, true, "The job cannot start: the master's port is taken.")
      .Because("Another process already listens where the rendezvous store should.")
      .Cite(event)
      .Fix("Pass another --master-port, or see who holds this one:", {"ss -ltnp 'sport = :" + port + "'"});
}

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  const ProbedHost* host = FailedToJoin(probe, {Contact::kPortTaken, Contact::kStranger});
  if (host == nullptr) return;
  out.Add(nullptr, !probe.launcher_has_met, "The rendezvous fails: the master's port is taken.")
      .Because(
          fmt::format("Something that is not this probe listens on port {} of {}.{}", probe.port, probe.master,
                      probe.launcher_has_met ? " Under torchrun, the probe needs the port after the master's." : ""))
      .Cite(host->rendezvous_source)
      .Fix("Pass another --master-port, or see on the first host who holds this one:",
           {fmt::format("ss -ltnp 'sport = :{}'", probe.port)});
}

}  // namespace

Check PortInUseCheck() {
  return {.explanation = kExplanation,
          .explains = {"rendezvous-unreachable", "world-size-mismatch"},
          .check_run = CheckRun,
          .check_probe = CheckProbe};
}

}  // namespace paceline
