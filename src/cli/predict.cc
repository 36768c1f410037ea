#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "checks/support/network.h"
#include "checks/support/recorded.h"
#include "checks/support/speed.h"
#include "checks/support/traced.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/known_values.h"
#include "cli/output.h"
#include "report/forecast.h"
#include "report/json.h"
#include "simulator/exchange_cost.h"
#include "simulator/forecast.h"

namespace paceline {
namespace {

// The latest recording; or else the timed run with the fewest ranks, whose step has the least waiting in it.
const Run& ChooseRun(const Study& study) {
  const Run* chosen = nullptr;
  const auto order = [](const Run& run) {
    const bool is_recorded = !RecordingsOf(run).empty();
    return std::pair(is_recorded, is_recorded ? static_cast<int>(run.order) : -run.world_size.value_or(1));
  };
  for (const Run& run : study.runs) {
    if (run.seconds[Phase::kStep] && (chosen == nullptr || order(run) > order(*chosen))) chosen = &run;
  }
  if (chosen == nullptr)
    throw Error("nothing gives the time of a step. Give a recording or a log, or --params 22M --step 0.45s.");
  return *chosen;
}

Plan MakePlan(const Study& study, const Run& run, const PredictOptions& options, const Facts& flags) {
  Plan plan{.hosts = options.hosts,
            .ranks_per_host = options.ranks_per_host > 0
                                  ? options.ranks_per_host
                                  : std::max(1, run.world_size.value_or(1) / run.hosts.value_or(1))};
  plan.compression = options.compression;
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

Forecast ForecastFor(const Run& run, const Plan& plan) {
  KnownRun known{
      .ranks = run.world_size.value_or(1), .hosts = run.hosts.value_or(1), .bucket_bytes = BucketBytesOf(run)};
  if (const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run); !recordings.empty()) {
    const Recording& first = recordings[0]->value;
    if (!first.sharding.empty())
      return Withhold(plan,
                      first.sharding + " exchanges parameters and gradients in ways that the recording does not see.");
    known.workload = WorkloadOf(run);
    known.value_bytes = first.value_bytes;
    known.wire_share = WireShare(first.method, ShapeOf(run));
    if (!known.workload.includes_exchange &&
        first.total.bytes > first.total.count * known.workload.GradientBytes() / 2) {
      return Withhold(plan, "The script exchanges its gradients by hand, and the model is of DDP.");
    }
    if (!known.workload.includes_exchange) known.ranks = known.hosts = 1;
    if (std::ssize(recordings) < known.ranks)
      return Withhold(plan, "Some ranks' recordings are missing, so their waits cannot be told from the link's.");
    return MakeForecast(known, plan);
  }
  const std::optional<GradientSize> gradients = GradientsOf(run);
  if (!gradients) throw Error("nothing gives the size of the model. Give --params 22M.");
  // A trace shows how much of its step is the exchange.
  const std::optional<TracedRun> traced = TracedRun::Of(run);
  const double exposed_share = traced ? traced->mean()[Part::kCommunication] / traced->mean().duration : 0;
  if (run.SpansHosts() && !traced)
    return Withhold(
        plan, "The log's steps include an unknown wait for the network. Give a step of one host, or a recording.");
  const auto assume = [&](GradientTiming timing) {
    Workload workload = AssumeWorkload(gradients->bytes, (1 - exposed_share) * *run.seconds[Phase::kStep], timing);
    workload.cycles[0].measured_seconds = *run.seconds[Phase::kStep];
    return workload;
  };
  known.workload = assume(GradientTiming::kEven);
  known.extremes = {assume(GradientTiming::kEarly), assume(GradientTiming::kLate)};
  return MakeForecast(known, plan);
}

}  // namespace

int PredictCommand(const std::vector<std::string>& paths, const PredictOptions& options) {
  const Facts flags = FactsFromFlags(options.known);
  // The link and the backend are those of the plan, not of the run that is known.
  Facts about_run;
  about_run.Of<Quantity>() = flags.Of<Quantity>();
  Report report;
  const Study study = MakeStudy(paths.empty() ? Observations() : ReadInputs(paths, report.inputs), about_run);
  const Run& run = ChooseRun(study);
  report.forecast = ForecastFor(run, MakePlan(study, run, options, flags));
  report.headline = HeadlineOf(*report.forecast);
  report.runs = {Summarize(run)};
  report.next_steps = {{"Is it so?", {"Record the job on the new set-up:", {RecordCommand(run)}}}};
  Print(options.json ? RenderJson(report) : RenderTerminal(*report.forecast, UsesColour(stdout)));
  return kExitDone;
}

}  // namespace paceline
