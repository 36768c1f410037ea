#include <algorithm>

#include "analysis/describe.h"
#include "analysis/network.h"
#include "analysis/planning.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/known_values.h"
#include "cli/output.h"
#include "diagnosis/diagnose.h"
#include "ingest/inputs.h"
#include "ingest/runs.h"
#include "report/forecast.h"
#include "simulator/exchange_cost.h"
#include "simulator/forecast.h"

namespace paceline {
namespace {

Plan MakePlan(const Study& study, const RunAnalysis& run, const PredictOptions& options, const Facts& flags) {
  Plan plan{.hosts = options.hosts,
            .ranks_per_host = options.ranks_per_host > 0
                                  ? options.ranks_per_host
                                  : std::max(1, run.world_size.value_or(1) / run.hosts.value_or(1))};
  plan.compression = options.compression;
  plan.fixes = options.fixes || options.compression != Compression::kNone;
  plan.backend = flags.Value(kBackend).empty() ? run.facts.Value(kBackend) : flags.Value(kBackend);
  if (plan.backend.empty()) plan.backend = run.facts.Has(EventKind::kUsesCpu) ? "gloo" : "nccl";
  if (!flags.Of<Link>().empty()) {
    plan.bits_per_second = flags.Of<Link>()[0].value.bits_per_second.value_or(0);
  } else if (const std::optional<LinkRate> rate = RateBetweenHosts(study, run)) {
    plan.bits_per_second = rate->bits_per_second / EthernetGoodput(1);
  } else if (plan.hosts > 1) {
    throw Error("nothing gives the rate between the hosts. Give --link 1gbit, or the output of iperf.");
  }
  return plan;
}

}  // namespace

int PredictCommand(const std::vector<std::string>& paths, const PredictOptions& options, const ReportOptions& output) {
  CheckOptions(output);
  const Facts flags = FactsFromFlags(output.known);
  // The link and the backend are those of the plan, not of the run that is known.
  Facts about_run;
  about_run.Of<Quantity>() = flags.Of<Quantity>();
  Report report;
  const Study study = MakeStudy(MakeRuns(paths.empty() ? Observations() : ReadInputs(paths, report.inputs), about_run));
  const RunAnalysis* known = RunToPlanFrom(study);
  if (known == nullptr)
    throw Error("nothing gives the time of a step. Give a recording or a log, or --params 22M --step 0.45s.");
  const RunAnalysis& run = *known;
  report.forecast = ForecastFor(run, MakePlan(study, run, options, flags));
  report.headline = HeadlineOf(*report.forecast);
  report.runs = {Summarize(run)};
  report.next_steps = {{"Is it so?", {"Record the job on the new set-up:", {RecordCommand(run)}}}};
  if (!report.forecast->withheld && run.world_size > 1 && run.parallelism.strategy == Strategy::kUnknown) {
    report.next_steps.push_back(
        {"Is the job plain data-parallel? The input does not say, and the figures hold only if it is.",
         {"A recording shows how the job is split."}});
  }
  return Deliver(study, std::move(report), output);
}

}  // namespace paceline
